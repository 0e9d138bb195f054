// Sends FILE to every client, in the way that MODE names: MODE PORT FILE.
// A relay takes the port of its upstream for FILE.
use std::fs::File;
use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::os::unix::io::{AsRawFd, FromRawFd};

extern "C" {
    fn sendfile(target: i32, source: i32, offset: *mut i64, count: usize) -> isize;
    fn pipe(ends: *mut [i32; 2]) -> i32;
    fn splice(source: i32, at: usize, target: i32, to: usize, count: usize, flags: u32) -> isize;
}

struct Counting(File, usize);

impl Read for Counting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1 += count;
        Ok(count)
    }
}

#[inline(never)]
fn send_parcel(mode: &str, mut file: File, mut client: TcpStream) -> io::Result<u64> {
    match mode {
        "copy" => io::copy(&mut file, &mut client), // copy
        "wrapped" => io::copy(&mut Counting(file, 0), &mut client), // wrapped
        "save" => io::copy(&mut file, &mut File::create("copy")?),
        "save-wrapped" => io::copy(&mut Counting(file, 0), &mut File::create("copy")?),
        _ => {
            let (target, source) = (client.as_raw_fd(), file.as_raw_fd());
            while unsafe { sendfile(target, source, std::ptr::null_mut(), 1 << 30) } > 0 {}
            Ok(0)
        }
    }
}

#[inline(never)]
fn relay(mode: &str, mut upstream: TcpStream, mut client: TcpStream) -> io::Result<u64> {
    if mode == "relay" {
        let count = io::copy(&mut upstream, &mut client)?; // relay
        return Ok(count);
    }
    let mut ends = [0; 2];
    unsafe {
        pipe(&mut ends);
        let _owners = ends.map(|end| File::from_raw_fd(end));
        while splice(upstream.as_raw_fd(), 0, ends[1], 0, 1 << 16, 0) > 0 {
            splice(ends[0], 0, client.as_raw_fd(), 0, 1 << 16, 0);
        }
    }
    Ok(0)
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let listener = TcpListener::bind(format!("127.0.0.1:{}", arguments[2]))?;
    std::thread::spawn(std::thread::park); // with two threads, glibc's send takes another path
    println!("ready");
    for client in listener.incoming() {
        let (mode, source) = (&arguments[1], &arguments[3]);
        let _ = if mode.starts_with("relay") {
            relay(mode, TcpStream::connect(format!("127.0.0.1:{source}"))?, client?)
        } else {
            send_parcel(mode, File::open(source)?, client?)
        };
    }
    Ok(())
}
