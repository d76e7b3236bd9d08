#![no_main]

rowferry_fuzz::target!(VALUES);
