//! Who reads the binlog under our server id. The server ends the older of two such readers.

use mysql_common::Row;

use super::access::PRIVILEGE_DENIED;
use crate::model::{Fault, Halt, HaltCode};
use crate::source::mysql::conn::Client;

#[derive(PartialEq, Eq)]
enum Holder {
    Nobody,
    Ours,
    Other,
    /// MariaDB lists its replicas only to an administrator.
    Unknown,
}

async fn holder_of_server_id(client: &mut Client) -> Result<Holder, Fault> {
    let replicas = match client
        .rows::<Row>(if client.is_mariadb { "SHOW SLAVE HOSTS" } else { "SHOW REPLICAS" })
        .await
    {
        Err(error) if client.is_mariadb && error.is(&[PRIVILEGE_DENIED]) => {
            return Ok(Holder::Unknown);
        }
        replicas => replicas?,
    };
    let ours = client.target.config.server_id;
    let Some(holder) = replicas.iter().find(|row| row.get_opt(0) == Some(Ok(ours))) else {
        return Ok(Holder::Nobody);
    };
    // The columns between the first and the last depend on the server's options.
    let is_ours = match client.is_mariadb {
        // It has no UUIDs, but a server has a port.
        true => holder.get_opt("Port") == Some(Ok(0)),
        false => {
            holder.get_opt(holder.len() - 1) == Some(Ok(client.target.replica_uuid().to_string()))
        }
    };
    Ok(if is_ours { Holder::Ours } else { Holder::Other })
}

/// Whether an instance of this connector is reading the binlog.
pub(crate) async fn is_streaming(client: &mut Client) -> Result<bool, Fault> {
    if !client.is_mariadb {
        return Ok(holder_of_server_id(client).await? == Holder::Ours);
    }
    // The stream's connection takes this lock, where there is no list to find it in.
    Ok(client.row(&format!("SELECT IS_USED_LOCK('{}') IS NOT NULL", stream_lock(client))).await?)
}

pub(crate) fn stream_lock(client: &Client) -> String {
    format!("rowferry {}", client.target.replica_uuid())
}

pub(crate) async fn can_list_replicas(client: &mut Client) -> Result<bool, Fault> {
    Ok(holder_of_server_id(client).await? != Holder::Unknown)
}

pub(super) async fn check_server_id(client: &mut Client, servers_own: &str) -> Result<(), Fault> {
    let holder = holder_of_server_id(client).await?;
    let (target, id) = (&client.target, client.target.config.server_id);
    let in_use = |by: &str| {
        let cause = format!("database.server.id is {id}, and so is the id of {by}");
        let remedy = "give the connector an id that no server, replica or other connector has";
        Halt::new(HaltCode::ServerIdInUse, cause, remedy)
    };
    match holder {
        _ if servers_own == id.to_string() => Err(in_use(&target.to_string()).into()),
        // The server lists a reader that has gone until its next heartbeats fail.
        Holder::Other => {
            Err(Fault::Retriable(in_use(&format!("another reader of the binlog of {target}"))))
        }
        _ => Ok(()),
    }
}
