//! The `sign` tool: validate, then let the policy sign.

use std::{collections::BTreeMap, path::PathBuf, time::Instant};

use wildmatch::WildMatch;

use crate::{
    Call, Chain, Code, Error, Item, Listed, Overwrite, Record, Request, Result, Space,
    error::shorten,
    item::MAX_ENTRY_BYTES,
    reply::{NotSigned, SignReport},
    request::{Sign, space},
};

const WARNINGS_SHOWN: usize = 20;
const BATCH: usize = 500;

type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(super) fn sign(request: &Sign, call: &Call) -> Result<SignReport> {
    let (policy, pattern) = (call.policy("sign")?, request.item_id.trim());
    let record = |asked: &str, item: Option<&Item>, failure: Option<&Error>, started: Instant| {
        policy.record(&Record { action: "sign", asked, item, failure, duration: started.elapsed() }, call);
    };
    let started = Instant::now();
    let refused = |error: &Error| record(pattern, None, Some(error), started);
    let matches = select(pattern, request, call).inspect_err(refused)?;
    let is_allowed = |listed: &Listed| call.authority.check("sign", listed.kind, listed.id.as_str());
    matches.iter().try_for_each(is_allowed).inspect_err(refused)?;
    let opened: Vec<_> = matches.iter().map(|listed| call.library.open(listed)).collect();
    let items: Vec<_> = opened.iter().flatten().collect();
    policy.authorize(Request::Sign { pattern, items: &items }, call).inspect_err(refused)?;

    let (mut signed, mut failed, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for (listings, batch) in matches.chunks(BATCH).zip(opened.chunks(BATCH)) {
        call.check_cancelled()?;
        call.client().progress("signing", signed.len() + failed.len(), matches.len());
        // All items are validated before any is written, since each write outdates the listing that validation reads.
        let validate = |item: &Result<Item>| call.writer().validate(item.as_ref().map_err(Error::clone)?);
        let chains: Vec<_> = batch.iter().map(validate).collect();
        let started = Instant::now();
        let changes: Vec<_> = chains.into_iter().map(|chain| sign_one(&chain?, call)).collect();
        // One change for the batch spares a flush for each item. If it fails, each is tried alone.
        let all: Files = changes.iter().flatten().flat_map(|(files, _)| files.clone()).collect();
        let is_written = write(&all, call).is_ok();
        for ((item, change), listed) in batch.iter().zip(changes).zip(listings) {
            let outcome = change.and_then(
                |(files, remarks)| if is_written { Ok(remarks) } else { write(&files, call).map(|()| remarks) },
            );
            record(listed.id.as_str(), item.as_ref().ok(), outcome.as_ref().err(), started);
            match outcome {
                Ok(remarks) => {
                    signed.push(listed.id.clone());
                    warnings.extend(remarks.into_iter().map(|remark| format!("{}: {remark}", listed.id)));
                }
                Err(error) => failed.push((listed.id.clone(), error)),
            }
        }
    }
    let entry = |(id, error): &(crate::ItemId, Error)| NotSigned {
        id: id.clone(),
        error: error.to_string(),
        hint: error.hint().into(),
    };
    let failures: Vec<_> = failed.iter().map(entry).collect();
    match &failed[..] {
        [(_, only)] if signed.is_empty() => return Err(only.clone().with("failed", failures)),
        [(_, first), ..] if signed.is_empty() => {
            let message = format!("None of the {} items could be signed. The first: {first}", failed.len());
            return Err(Error::new(first.code(), message, "Mend what `failed` lists, then sign again.")
                .with("failed", failures));
        }
        _ => {}
    }
    warnings.truncate(WARNINGS_SHOWN);
    Ok(SignReport { total: signed.len(), signed, failed: failures, warnings })
}

/// A pattern never reaches from a project into the user space unless `source` says so.
fn select(pattern: &str, request: &Sign, call: &Call) -> Result<Vec<Listed>> {
    let library = &call.library;
    let (kinds, source) =
        (library.kinds_named(request.item_type.as_deref())?, space("source", request.source.as_deref())?);
    let bundled = |what: &str| {
        let message = format!("{what} bundled with the program, and cannot be signed.");
        Error::new(Code::Protected, message, "A bundled item runs as it is. Give your own item another id.")
    };
    if source == Some(Space::Bundled) {
        return Err(bundled("That space is"));
    }
    if !pattern.contains('*') {
        let spaces = source.as_ref().map_or(&Space::ALL[..], std::slice::from_ref);
        let listed = library.resolve(&kinds, pattern, spaces)?.listed;
        return if listed.space == Space::Bundled {
            Err(bundled(&format!("`{}` is", listed.id)))
        } else {
            Ok(vec![listed])
        };
    }
    let space = source.unwrap_or(if library.root(Space::Project).is_some() { Space::Project } else { Space::User });
    let matcher = WildMatch::new(&shorten(pattern, 512));
    let all = kinds.iter().flat_map(|&kind| library.survey(kind, space, &mut |_| {}).items);
    let matches: Vec<_> = all.filter(|item| matcher.matches(item.id.as_str())).collect();
    if matches.is_empty() {
        let message = format!("Nothing in the {space} space matches `{}`.", shorten(pattern, 100));
        return Err(Error::new(Code::NotFound, message, "Check the pattern, the `item_type` and the `source`."));
    }
    Ok(matches)
}

/// Returns the files to write, and the item's warnings.
fn sign_one(chain: &Chain, call: &Call) -> Result<(Files, Vec<String>)> {
    let (item, library) = (&chain.head().item, &call.library);
    let signed = call.policy("sign")?.sign(chain, call)?;
    let mut files = call.writer().companions(signed.companions);
    if let Some(text) = signed.text {
        if library.disk().read(item.path(), MAX_ENTRY_BYTES)? != item.stored().as_bytes() {
            let message = format!("{} was edited while it was being signed.", item.path().display());
            return Err(Error::new(Code::Modified, message, "Sign it again."));
        }
        // Signing only adds a comment to a valid item, so it may follow a link out of `.ai/`.
        files.insert(library.disk().through_links(item.path())?, text.into());
    }
    Ok((files, chain.head().definition.warnings.clone()))
}

fn write(files: &Files, call: &Call) -> Result<()> {
    let targets = Vec::from_iter(files.keys().cloned());
    if targets.is_empty() { Ok(()) } else { call.library.disk().change(&targets, files, Overwrite::Yes) }
}
