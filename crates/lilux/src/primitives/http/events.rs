//! Server-sent events in a body that has been read whole.

/// The name and data of each server-sent event. One that the stream breaks off is dropped.
pub(super) fn events(text: &str) -> Vec<(String, String)> {
    let (mut events, mut name, mut data) = (Vec::new(), "", Vec::new());
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => name = value,
            "data" => data.push(value),
            _ if line.is_empty() => {
                let own = if name.is_empty() { "message" } else { name };
                events.extend((!data.is_empty()).then(|| (own.to_owned(), data.join("\n"))));
                (name, data) = ("", Vec::new());
            }
            _ => {}
        }
    }
    events
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn events_read_back_whatever_the_line_ends(
            sent in prop::collection::vec(("[a-z]{1,3}", "[a: \n]{0,8}"), 0..4),
            end in "(\n|\r\n|\r)",
        ) {
            let event = |(name, data): &(String, String)| format!(": note\nevent: {name}\ndata: {}\n\n", data.replace('\n', "\ndata: "));
            let text = sent.iter().map(event).collect::<String>() + "data: cut off\n";
            prop_assert_eq!(events(&text.replace('\n', &end)), sent);
        }
    }
}
