//! The output cap. A long result is kept whole, and returned in part.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::{Code, Error, Exit, Library, Overwrite, Result, Unused, UnusedKind, digest::random_token};

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const KEPT_BYTES: u64 = 256 << 20;

/// Room in a capped result for the fields that say how to go on.
pub(crate) const NOTICE: usize = 400;

/// As much of `text`, from the character at `offset`, as takes `room` characters in JSON, and the
/// offset of the rest.
pub(crate) fn page(text: &str, offset: usize, room: usize) -> Result<(&str, Option<usize>)> {
    let Some(start) = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(offset) else {
        let message = format!("The offset {offset} is past the end, at {}.", text.chars().count());
        return Err(Error::parameters(message, "Use the `next_offset` of the page before."));
    };
    let mut used = 0;
    for (count, (at, c)) in text[start..].char_indices().enumerate() {
        used += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => 1,
        };
        if used > room && count > 0 {
            return Ok((&text[start..start + at], Some(offset + count)));
        }
    }
    Ok((&text[start..], None))
}

pub(crate) fn size(value: &Value) -> usize {
    value.to_string().chars().count()
}

/// `result` must be redacted already, since it may be written to disk.
pub(crate) fn cap(mut result: Value, library: &Library) -> Value {
    let (limit, total) = (library.limits().unwrap_or_default().result_size(), size(&result));
    let Some(fields) = result.as_object_mut().filter(|_| total > limit) else { return result };

    // Cutting only the largest field keeps the rest in shape, if that frees enough room.
    let largest = fields.iter().map(|(name, value)| (size(value), name.clone())).max();
    let mut list = None;
    let (field, text) = match largest.filter(|(size, _)| total - size < limit / 2) {
        Some((_, field)) => match fields[&field].take() {
            Value::String(text) => (field, text),
            other => {
                // Clients count on the type of our own lists, such as `signed`. A tool's `data` can be anything.
                list = other.as_array().filter(|_| field != "data").cloned();
                (field, other.to_string())
            }
        },
        None => {
            let whole = Value::from(fields.clone()).to_string();
            let mut room = limit / 2;
            fields
                .retain(|name, value| room.checked_sub(name.len() + size(value) + 4).map(|left| room = left).is_some());
            ("data".into(), whole)
        }
    };
    result[&field] = Value::Null;
    let mut room = limit.saturating_sub(size(&result) + NOTICE);
    let (part, mut next) = page(&text, 0, room).unwrap_or_default();
    result[&field] = part.into();
    if let Some(list) = list {
        let fits = |entry: &Value| room.checked_sub(size(entry) + 1).map(|left| room = left).is_some();
        (result[&field], next) = (list.into_iter().take_while(fits).collect(), Some(0));
    }
    result["truncated"] = true.into();
    result["total_characters"] = text.chars().count().into();
    match keep(&text, library) {
        Ok(id) => {
            let rest = json!({"item_id": "core/output", "parameters": {"output_id": id, "offset": next}});
            result["more"] = format!("`{field}` holds the first part. For the rest: execute {rest}").into();
            result["output_id"] = id.into();
            result["next_offset"] = next.into();
        }
        Err(error) => result["more"] = format!("The rest is lost. {error}").into(),
    }
    result
}

fn keep(text: &str, library: &Library) -> Result<String> {
    let (folder, id) = (library.places().cache.join("outputs"), random_token());
    sweep(&folder, KEPT_FOR, KEPT_BYTES);
    library.disk().write(&folder.join(&id), text.as_bytes(), Overwrite::No)?;
    Ok(id)
}

pub(crate) fn expired(library: &Library) -> impl Iterator<Item = Unused> {
    Unused::older_than(KEPT_FOR, UnusedKind::Expired, &library.places().cache.join("outputs"))
}

/// Removes a cache folder's files that are older than `age`, or beyond the newest `bytes`.
pub(crate) fn sweep(folder: &Path, age: Duration, bytes: u64) {
    let age_of = |time: SystemTime| time.elapsed().unwrap_or_default();
    let facts = |entry: std::fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((age_of(metadata.modified().ok()?), metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(facts).collect();
    files.sort();
    let mut total = 0;
    for (file_age, length, path) in files {
        total += length;
        if file_age > age || total > bytes {
            let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        }
    }
}

impl Exit<'_> {
    /// The whole of a result that was returned in part.
    pub fn kept_output(&self, id: &str) -> Result<String> {
        let path = self.library.places().cache.join("outputs").join(id);
        let text = id.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| std::fs::read_to_string(path).ok());
        text.flatten().ok_or_else(|| {
            Error::new(
                Code::NotFound,
                "There is no such output. Outputs are kept for a day.",
                "Make the first call again.",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn pages_fit_their_room_and_join_to_the_text(text in "[a\"\\\\\n\u{1}é😀]{0,80}", room in 6..40usize) {
            let (mut joined, mut offset) = (String::new(), Some(0));
            while let Some(from) = offset {
                let part;
                (part, offset) = page(&text, from, room).unwrap();
                prop_assert!(size(&part.into()) <= room + 2);
                joined += part;
            }
            prop_assert_eq!(joined, text);
        }
    }
}
