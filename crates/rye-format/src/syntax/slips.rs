//! Words that are nearly ones we know. Unknown keys are allowed, so without this a slip would be
//! ignored in silence.

/// A warning for each of `written` that is not `known`, but one or two letters from it.
pub fn slips<T: AsRef<str>>(written: impl IntoIterator<Item = T>, known: &[&str]) -> Vec<String> {
    let warn = |word: T| {
        let word = word.as_ref();
        let is_near = |known: &&&str| {
            let reach = 1 + known.len() / 10;
            word.len().abs_diff(known.len()) <= reach && strsim::osa_distance(word, known) <= reach
        };
        let meant = known.iter().filter(|_| !known.contains(&word)).find(is_near)?;
        Some(format!("`{word}` is ignored; did you mean `{meant}`?"))
    };
    written.into_iter().filter_map(warn).take(10).collect()
}
