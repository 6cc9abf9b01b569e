//! The little of DNS that it takes to refuse a lookup. The packets come from the job.

const HEADER_BYTES: usize = 12;

/// Turns a question into the answer "no such name", and returns the name. What is no question stays as it is.
pub(super) fn refuse(packet: &mut [u8]) -> Option<String> {
    let name = asked_name(packet.get(HEADER_BYTES..)?)?;
    // These flags of RFC 1035 make the question an answer, with recursion available and the code NXDOMAIN.
    (packet[2], packet[3]) = (packet[2] | 0x80, 0x83);
    Some(name)
}

/// Each label follows its length, and a length of 0 ends the name.
fn asked_name(mut question: &[u8]) -> Option<String> {
    let mut labels = Vec::new();
    while let (&length @ 1.., rest) = question.split_first()? {
        let label;
        (label, question) = rest.split_at_checked(length.into())?;
        labels.push(str::from_utf8(label).ok()?.to_lowercase());
    }
    Some(labels.join("."))
}
