#![no_main]

rowferry_fuzz::target!(DEFINITIONS);
