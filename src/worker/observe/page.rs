//! Serves the status page, whose files are inside the binary. Its addresses are all relative, so
//! it works behind a proxy that adds a prefix.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::{ACCEPT, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;

use super::{Observed, Overview};
use crate::runtime::now_millis;

/// Trusted Types make it an error for a script to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: &[(&str, &str, &str)] = &[
    ("/ui/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/ui/page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("/ui/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/ui/actions.js", SCRIPT, include_str!("page/actions.js")),
    ("/ui/api.js", SCRIPT, include_str!("page/api.js")),
    ("/ui/chart.js", SCRIPT, include_str!("page/chart.js")),
    ("/ui/detail.js", SCRIPT, include_str!("page/detail.js")),
    ("/ui/dialog.js", SCRIPT, include_str!("page/dialog.js")),
    ("/ui/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/ui/format.js", SCRIPT, include_str!("page/format.js")),
    ("/ui/main.js", SCRIPT, include_str!("page/main.js")),
    ("/ui/model.js", SCRIPT, include_str!("page/model.js")),
    ("/ui/problems.js", SCRIPT, include_str!("page/problems.js")),
    ("/ui/progress.js", SCRIPT, include_str!("page/progress.js")),
    ("/ui/tables.js", SCRIPT, include_str!("page/tables.js")),
];

#[derive(Serialize)]
struct Report {
    version: &'static str,
    /// The browser's clock may be wrong.
    at_millis: i64,
    #[serde(flatten)]
    overview: Overview,
}

pub(super) fn routes() -> Router<Arc<dyn Observed>> {
    let router = Router::new()
        .route("/ui", get(async || Redirect::to("ui/")))
        .route("/ui/overview", get(report));
    FILES.iter().fold(router, |router, &(path, kind, text)| {
        let headers = [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY)];
        router.route(path, get((headers, text)))
    })
}

async fn report(State(observed): State<Arc<dyn Observed>>) -> Json<Report> {
    let overview = observed.overview();
    Json(Report { version: env!("CARGO_PKG_VERSION"), at_millis: now_millis(), overview })
}

/// A layer for the whole router, whose `/` stays what it is for programs.
pub(crate) async fn send_browsers_to_page(request: Request, next: Next) -> Response {
    // Java's own HTTP client asks for text/html too, but not for this.
    let accepted = request.headers().get(ACCEPT).and_then(|accepted| accepted.to_str().ok());
    let is_browser = accepted.is_some_and(|accepted| accepted.contains("application/xhtml+xml"));
    if is_browser && request.method() == Method::GET && request.uri().path() == "/" {
        return Redirect::to("ui/").into_response();
    }
    next.run(request).await
}
