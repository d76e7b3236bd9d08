#![no_main]

rowferry_fuzz::target!(TRANSACTIONS);
