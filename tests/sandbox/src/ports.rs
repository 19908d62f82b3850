//! Loopback ports that stay free until the program that they are meant for binds them.
//!
//! A port from the kernel's ephemeral range may go to an outgoing connection meanwhile. So each test
//! process claims blocks below that range, by listening on the first port of each, and hands out the rest.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

use anyhow::{Context, Result};
use parking_lot::Mutex;

const BLOCK: u16 = 250;

/// A free address on loopback. None is handed out twice, since a program that is restarted needs its own again.
pub fn free_address() -> Result<SocketAddr> {
    static OURS: Mutex<(Vec<TcpListener>, Range<u16>)> = Mutex::new((Vec::new(), 0..0));
    let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
    let (claims, ports) = &mut *OURS.lock();
    loop {
        if let Some(free) = ports.find_map(listen) {
            return Ok(free.local_addr()?);
        }
        let claim = (15_000..32_000).step_by(BLOCK.into()).find_map(listen);
        let claim = claim.context("no block of loopback ports is free")?;
        let first = claim.local_addr()?.port();
        *ports = first + 1..first + BLOCK;
        claims.push(claim);
    }
}
