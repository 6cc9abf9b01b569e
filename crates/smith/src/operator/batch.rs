//! Takes in what a source has come to, with one question for all that is new.

use lilux::Result;
use rye::extension::{Installed, batch::Proposal};

use super::{Report, Session, declined, twins};
use crate::{
    import::{Import, Importer, Listed, Outcome, Recipe, Skipped},
    lab::Lab,
    tools::verify,
};

/// What became of a batch.
#[derive(Default)]
pub(super) struct Taken {
    /// The entries whose servers have started, and are in the library.
    pub(super) listed: Vec<Listed>,
    pub(super) count: usize,
    /// The names of those that were approved and then failed.
    pub(super) failed: Vec<String>,
    /// The servers that were skipped, with the first one's error.
    pub(super) left: Outcome,
}

impl Session<'_> {
    /// Leaves each server once, under a name that no other extension has.
    fn without_twins(
        &self,
        imports: Vec<Import>,
        is_named: bool,
        importer: &Importer<'_>,
        left: &mut Outcome,
    ) -> Result<Vec<Import>> {
        let (library, mut kept) = (self.call.library(), Vec::<Import>::new());
        let installed =
            Vec::from_iter(Installed::all(library)?.into_iter().filter(|extension| extension.space() == self.space));
        let is_own = |import: &Import, extension: &Installed| {
            Recipe::of_installed(extension, library).is_ok_and(|recipe| recipe.is_from(&import.recipe))
        };
        for mut import in imports {
            if let Some(twin) = kept.iter_mut().find(|other| twins::are_twins(other, &import)) {
                twin.absorb(import);
                continue;
            }
            match (
                installed.iter().find(|extension| is_own(&import, extension)),
                twins::installed(&import, &installed, self.is_moving, library),
            ) {
                _ if import.trial.is_none() || is_named => {}
                // A client's file may have had another server under this name, which has since moved here.
                (Some(own), _) if !self.is_moving => import.name = own.name().into(),
                (_, Some((twin, mut recipe))) => {
                    if !recipe.is_from(&import.recipe) {
                        self.person.report(Report::Shared { name: &import.name, extension: twin });
                    }
                    let is_typed = Lab::open(library)?.was_typed(&recipe.digest())?;
                    let filter = recipe.tools.clone();
                    import.trial.iter().for_each(|trial| recipe.tools.narrow(&trial.filter));
                    let is_narrower = filter != recipe.tools;
                    let again = Importer { typed: importer.typed.filter(|_| is_typed), ..*importer }
                        .import_again(twin.name(), recipe)
                        .and_then(Outcome::only);
                    match again {
                        Ok(mut again) => {
                            let caveat = "This client turns off some of its tools. They will be off for every client.";
                            again.caveats.extend(is_narrower.then(|| caveat.into()));
                            import.listed = std::mem::replace(&mut import, again).listed;
                        }
                        Err(error) => {
                            left.add(import, Err(error));
                            continue;
                        }
                    }
                }
                _ => {
                    let is_free = |name: &String| {
                        !installed
                            .iter()
                            .map(Installed::name)
                            .chain(kept.iter().map(|other| &*other.name))
                            .any(|taken| taken.eq_ignore_ascii_case(name))
                    };
                    let others = (2..).map(|number| format!("{}-{number}", import.name));
                    import.name = [import.name.clone()].into_iter().chain(others).find(is_free).unwrap_or_default();
                }
            }
            kept.push(import);
        }
        Ok(kept)
    }

    /// Starts those that `is_due`. One that fails is reported and dropped.
    fn start(
        &self,
        imports: &mut Vec<Import>,
        is_due: impl Fn(&Import) -> bool,
        importer: &Importer<'_>,
        left: &mut Outcome,
    ) -> Result<()> {
        let (mut started, total) = (Outcome::default(), imports.len());
        for (at, mut import) in std::mem::take(imports).into_iter().enumerate() {
            self.call.check_cancelled()?;
            self.call.client().progress("starting servers", at, total);
            let trial = if is_due(&import) { import.trial.take() } else { None };
            let outcome = trial.map_or(Ok(()), |trial| trial.start(&mut import, importer));
            started.add(import, outcome);
        }
        *imports = std::mem::take(&mut started.imports);
        left.join(started);
        Ok(())
    }

    pub(super) fn take_all(&self, mut outcome: Outcome, is_named: bool, importer: &Importer<'_>) -> Result<Taken> {
        let (library, imports) = (self.call.library(), std::mem::take(&mut outcome.imports));
        let (lab, mut left) = (Lab::open(library)?, outcome);
        let mut imports = self.without_twins(imports, is_named, importer, &mut left)?;
        importer.complete_all(&mut imports, &mut left);
        self.start(
            &mut imports,
            |import| import.trial.as_ref().is_some_and(|trial| trial.is_vouched),
            importer,
            &mut left,
        )?;

        // An update has a question of its own, with its difference.
        let (mut bundles, mut ready) = (Vec::new(), Vec::new());
        for mut import in imports {
            let is_new = import.trial.is_none() && Installed::named(&import.name, Some(self.space), library)?.is_none();
            let draft = || {
                import
                    .draft(None, &lab, &self.call)
                    .and_then(|bundle| verify::verify(&bundle, &lab, &self.call).map(|_| bundle))
            };
            match is_new.then(draft).transpose() {
                Ok(bundle) => {
                    bundles.push(bundle);
                    ready.push(import);
                }
                Err(error) => left.add(import, Err(error)),
            }
        }
        let mut proposals = Vec::new();
        for (import, bundle) in ready.iter().zip(&bundles) {
            let whole = bundle.as_ref().map(|bundle| Proposal::Whole(bundle, import.secrets.clone()));
            let server = || import.trial.as_ref().map(|trial| Proposal::Server(trial.proposal(true, import, importer)));
            proposals.extend(whole.or_else(server).map(|proposal| (proposal, import.caveats.clone())));
        }
        let told = left.skipped.len();
        if !ready.is_empty() {
            self.tell_skipped(&left.skipped);
        }
        let consent = (!proposals.is_empty())
            .then(|| rye::extension::batch::ask(&proposals, self.space, true, &self.call))
            .transpose()
            .map_err(declined)?;
        let (mut taken, was_any) = (Taken::default(), !ready.is_empty());
        for (import, bundle) in ready.into_iter().zip(bundles) {
            let mut one = vec![import];
            self.start(&mut one, |_| true, importer, &mut left)?;
            let Some(mut import) = one.pop() else { continue };
            match self.finish(&mut import, (is_named, true), bundle, consent.clone()) {
                Ok(()) => {
                    taken.count += 1;
                    taken.listed.append(&mut import.listed);
                }
                Err(error) => {
                    self.person.report(Report::Failed(&import.name, &error));
                    taken.failed.push(import.name);
                }
            }
        }
        // If nothing was taken in, the error has the reasons.
        if was_any {
            left.skipped.drain(..told);
        }
        if taken.count > 0 || !taken.failed.is_empty() {
            self.tell_skipped(&std::mem::take(&mut left.skipped));
        }
        Ok(Taken { left, ..taken })
    }

    pub(super) fn tell_skipped(&self, skipped: &[Skipped]) {
        skipped.iter().for_each(|Skipped { name, reason }| self.person.report(Report::Skipped { name, reason }));
    }
}
