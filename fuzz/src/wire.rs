//! What comes from a network: a job's DNS questions, and a service's events. Both readers are private to their crates.

#[path = "../../crates/lilux-sandbox/src/linux/dns.rs"]
mod dns;
#[path = "../../crates/lilux/src/primitives/http/events.rs"]
mod events;

pub(crate) fn check(choice: u8, input: &[u8]) {
    if choice.is_multiple_of(2) { question(input) } else { stream(&String::from_utf8_lossy(input)) }
}

/// The answer differs from the question only in its flags.
fn question(input: &[u8]) {
    let mut packet = input.to_vec();
    if dns::refuse(&mut packet).is_some() {
        assert!(packet[2] >= 0x80 && packet[3] & 0xf == 3);
        packet[2..4].copy_from_slice(&input[2..4]);
    }
    assert_eq!(packet, input);
}

/// The events are the same once they have been written out plainly, with other line ends.
fn stream(input: &str) {
    let read = events::events(input);
    let written =
        read.iter().map(|(name, data)| format!("event: {name}\r\ndata: {}\r\r", data.replace('\n', "\ndata: ")));
    assert_eq!(events::events(&String::from_iter(written)), read);
}
