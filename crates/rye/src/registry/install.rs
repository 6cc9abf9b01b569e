//! Asks the one question that a plan needs, and puts all of it in place or nothing.

use lilux::{Code, Error, Library, Result, Signature, Space};
use serde::Serialize;

use super::{
    Lock,
    authors::NewKey,
    fetch::Fetched,
    plan::{Member, Plan},
    pulled::{self, Local, prints},
};
use crate::{
    dialog,
    extension::{self, Change as Writes, Files, Terms, batch},
    origin::lock_path,
    replaced::keep_copy,
    signature,
    trust::{self, audit},
};

const FILES_SHOWN: usize = 20;
const DIFF_SHOWN: usize = 1500;

/// What a pull did to one file.
#[derive(Serialize)]
pub(super) struct Change {
    file: String,
    change: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// What has become of one member of a plan.
pub(super) struct Outcome {
    pub(super) changes: Vec<Change>,
    pub(super) replaced_copy: Option<String>,
}

impl Member {
    /// Whether its files must be written.
    fn is_due(&self, space: Space, library: &Library) -> bool {
        // A key that is not trusted yet will be, by this plan.
        let is_sound = |item: &lilux::Item| {
            let here = library.find(Some(item.kind()), item.id().as_str(), Some(space));
            here.is_ok_and(|here| match library.signature(&here) {
                Signature::Valid => true,
                state => {
                    state == Signature::Untrusted
                        && self.fetched.contents.bundle.is_none()
                        && here.text() == item.text()
                }
            })
        };
        let contents = &self.fetched.contents;
        !self.is_left_alone
            && (prints(&self.local.files, library) != prints(&contents.files, library)
                || !contents.items.iter().all(is_sound))
    }

    /// For a person: what it is, what it takes the place of, and what it will ask for.
    fn describe(&self, space: Space, library: &Library) -> String {
        let Fetched { release, contents, .. } = &self.fetched;
        let (name, mut remarks) = (&release.name, Vec::new());
        remarks.extend(self.needed_by.iter().map(|other| format!("for {:?}", other.to_string())));
        remarks.extend(
            self.lock
                .iter()
                .filter(|lock| lock.digest != release.digest || lock.name != *name)
                .map(|lock| format!("in place of {:?} {} from {}", lock.name.to_string(), lock.version, lock.registry)),
        );
        remarks.extend(self.is_edited.then(|| "REPLACING your own, of which a copy is kept".into()));
        let hides = |item: &lilux::Item| {
            space == Space::Project
                && library
                    .find(Some(item.kind()), item.id().as_str(), Some(Space::User))
                    .is_ok_and(|own| own.id() == item.id())
        };
        remarks
            .extend(contents.items.iter().any(hides).then(|| "hiding that of your user space in this project".into()));
        let asked =
            Some(dialog::abilities(&contents.asks, library)).filter(|all| contents.bundle.is_none() && !all.is_empty());
        remarks.extend(asked.map(|all| format!("which will ask to {}", all.join(" and "))));
        let title = format!("The {} {:?} {} ({})", name.kind, name.to_string(), release.version, &release.digest[..12]);
        format!("{}.", [title].into_iter().chain(remarks).collect::<Vec<_>>().join(", "))
    }
}

impl Plan<'_> {
    /// Returns an outcome for each member.
    pub(super) fn install(&self, keys: &[NewKey]) -> Result<Vec<Outcome>> {
        let (call, library, space) = (self.registry.call, self.registry.library(), self.space);
        let due = Vec::from_iter(self.members.iter().map(|member| member.is_due(space, library)));
        let extensions = self.ask(keys, &due)?;

        let _held = library.disk().lock("extensions")?;
        let (root, mut writes, mut outcomes) = (library.root(space).unwrap_or_default(), Writes::default(), Vec::new());
        keys.iter().try_for_each(|key| key.add_to(&mut writes, library))?;
        extensions.into_iter().try_for_each(|extension| extension.add_to(&mut writes, library).map(drop))?;
        for (member, &is_due) in self.members.iter().zip(&due) {
            let (Member { fetched: Fetched { release, contents, .. }, local, .. }, name) =
                (member, &member.fetched.release.name);
            if Local::of(name, space, library)?.files != local.files {
                return Err(Error::new(
                    Code::Modified,
                    format!("`{}` changed while this waited.", name.id),
                    "Call again.",
                ));
            }
            let (lock, lock_file) = (self.lock_of(member), root.join(lock_path(&name.kind, &name.id)));
            if !member.is_left_alone && member.lock.as_ref() != Some(&lock) || is_due {
                writes.put(lock_file, Some(lock.to_bytes()));
            }
            writes.edits.push(pulled::remember(&lock)?);
            if let Some(item) = contents.items.first().filter(|_| is_due && contents.bundle.is_none()) {
                // A tool that was signed here has a lockfile for its chain, which would now be stale.
                let stale = root.join(format!("lockfiles/{}/{}.json", name.kind, name.id));
                writes.targets.extend([stale, item.extent().into()].into_iter().chain(local.path.clone()));
                writes.files.extend(
                    contents.files.iter().map(|(path, bytes)| (item.extent().with_file_name(path), bytes.clone())),
                );
            }
            // No repository keeps the user space's history.
            let is_kept = is_due && !local.files.is_empty() && (member.is_edited || space == Space::User);
            let replaced_copy =
                is_kept.then(|| keep_copy(&local.files, library)).transpose()?.filter(|_| member.is_edited);
            let changes = if is_due { changes(&local.files, &contents.files, library) } else { Vec::new() };
            outcomes.push((release, is_due, Outcome { changes, replaced_copy }));
        }
        writes.commit(library)?;
        keys.iter().for_each(|key| key.record(call));
        for (release, ..) in outcomes.iter().filter(|(_, is_due, _)| *is_due) {
            let name = &release.name;
            audit::append(
                audit::Event::done("pull", &name.kind, &name.to_string(), Some(space), Some(&release.digest)),
                call,
            );
        }
        Ok(outcomes.into_iter().map(|(.., outcome)| outcome).collect())
    }

    fn lock_of(&self, Member { fetched, .. }: &Member) -> Lock {
        Lock::new(
            &self.registry.url,
            &fetched.release,
            prints(&fetched.contents.files, self.registry.library()),
            fetched.contents.requires.clone(),
        )
    }

    /// An approval of a second question would be asked for after the first had been used up, so there is only one.
    /// An extension has its own, and the rest then goes into that. Returns the extensions, ready to be written.
    fn ask(&self, keys: &[NewKey], due: &[bool]) -> Result<Vec<extension::Prepared>> {
        let (call, library, space) = (self.registry.call, self.registry.library(), self.space);
        let is_foreign = |member: &Member| member.lock.is_some() && self.same_origin(member).is_none();
        let shown =
            Vec::from_iter(self.members.iter().zip(due).filter(|(member, is_due)| **is_due || is_foreign(member)));
        let mut notes = Vec::from_iter(keys.iter().filter_map(NewKey::warning));
        let mut must_ask = !notes.is_empty();
        for (member, _) in &shown {
            must_ask |=
                is_foreign(member) || trust::asks_before_storing(space, !member.local.files.is_empty(), library)?;
            notes.push(member.describe(space, library));
        }
        let extensions = shown
            .iter()
            .filter(|(_, is_due)| **is_due)
            .filter_map(|(member, _)| Some((*member, member.fetched.contents.bundle.as_ref()?)));
        let extensions = Vec::from_iter(extensions);
        let mut terms = Terms::default();
        match &extensions[..] {
            [] if must_ask => {
                let first =
                    shown.first().map_or(&self.members[0], |(member, _)| member).fetched.release.name.to_string();
                let more =
                    if shown.len() > 1 { format!(" and {} more item(s)", shown.len() - 1) } else { String::new() };
                let trusting =
                    String::from_iter(keys.iter().filter_map(NewKey::action).map(|action| format!(", and {action}")));
                let action =
                    format!("pull {first:?}{more} from {} into the {space} space{trusting}", self.registry.url);
                super::consent(&action, &notes.join("\n"), call)?;
            }
            [] => {}
            all => {
                notes.insert(0, format!("It is pulled from {}.", self.registry.url));
                terms.notes = notes;
                if all.len() > 1 {
                    let notes = [std::mem::take(&mut terms.notes)].into_iter().chain(std::iter::repeat_with(Vec::new));
                    let proposals =
                        all.iter().map(|(_, bundle)| batch::Proposal::Whole(bundle, Default::default())).zip(notes);
                    terms.consent = Some(batch::ask(&Vec::from_iter(proposals), space, true, call)?.with_updates());
                }
            }
        }
        extensions.iter().map(|(_, bundle)| extension::prepare(bundle, space, &terms, call)).collect()
    }
}

fn changes(old: &Files, new: &Files, library: &Library) -> Vec<Change> {
    let (before, after) = (prints(old, library), prints(new, library));
    let paths = after.keys().chain(before.keys().filter(|path| !after.contains_key(*path)));
    let text = |files: &Files, path: &str| {
        String::from_utf8_lossy(&signature::strip(path, files[path].clone(), library)).replace("\r\n", "\n")
    };
    let describe = |path: &String| match (before.contains_key(path), after.contains_key(path)) {
        (false, _) => Change { file: path.clone(), change: "added", diff: None },
        (_, false) => Change { file: path.clone(), change: "removed", diff: None },
        _ => {
            let (old, new) = (text(old, path), text(new, path));
            let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
            let diff: String = diff.unified_diff().context_radius(1).to_string().chars().take(DIFF_SHOWN).collect();
            Change { file: path.clone(), change: "changed", diff: Some(diff) }
        }
    };
    paths.filter(|path| before.get(*path) != after.get(*path)).take(FILES_SHOWN).map(describe).collect()
}
