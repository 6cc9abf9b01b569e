//! The OS keyring.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

const SERVICE: &str = "rye";

/// A locked keyring waits for a password, which nobody may be there to type.
const READ_PATIENCE: Duration = Duration::from_secs(10);

/// Set while a read that we gave up on is still waiting.
static STUCK: AtomicBool = AtomicBool::new(false);

pub(crate) fn get(name: &str) -> Option<String> {
    ask(name)?.ok()
}

pub(crate) fn is_stuck() -> bool {
    STUCK.load(Ordering::Relaxed)
}

pub(crate) fn answers() -> bool {
    matches!(ask("doctor"), Some(Ok(_) | Err(keyring::Error::NoEntry)))
}

fn ask(name: &str) -> Option<keyring::Result<String>> {
    if is_stuck() {
        return None;
    }
    let (sender, answer) = mpsc::channel();
    let name = name.to_owned();
    std::thread::spawn(move || {
        let _ = sender.send(Some(keyring::Entry::new(SERVICE, &name).and_then(|entry| entry.get_password())));
        STUCK.store(false, Ordering::Relaxed);
    });
    answer.recv_timeout(READ_PATIENCE).unwrap_or_else(|_| {
        tracing::warn!("The keyring does not answer. Unlock it to use the secrets in it.");
        STUCK.store(true, Ordering::Relaxed);
        None
    })
}

/// Whether the keyring took the value. A person is at the terminal, so this waits for them.
pub(crate) fn set(name: &str, value: &str) -> bool {
    keyring::Entry::new(SERVICE, name).and_then(|entry| entry.set_password(value)).is_ok()
}

pub(crate) fn delete(name: &str) -> bool {
    keyring::Entry::new(SERVICE, name).and_then(|entry| entry.delete_credential()).is_ok()
}
