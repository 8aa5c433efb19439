//! Tries to raise every memory limit in a repository, and says which could be.

use std::sync::atomic::Ordering;

use serde::Serialize;
use stanch_quantity::Bytes;

use super::{
    discover::{Unit, expand, heads},
    missing::sets_memory_limit,
    team::{at_once, for_each_head},
};
use crate::{
    Checkout, Clues, Field, Form, Options, Refusal, Target,
    change::containers,
    error::{Error, Reason, Result, blocking},
    object::{Object, ObjectId, scalar_text},
    plan::{Fix, Wish, plan_with, survey},
    render::Session,
};

/// A container, an operator's resource, or a root that could not be rendered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub root: String,
    pub workload: Option<Target>,
    pub container: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all_fields = "camelCase")]
pub enum Outcome {
    Fixable {
        form: Form,
        file: String,
        line: usize,
        override_added: bool,
    },
    Refused(Refusal),
    /// A host or this machine failed, so nothing is known.
    Failed {
        message: String,
    },
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Transient(message) => Self::Failed { message },
            Error::Refused(refusal) => Self::Refused(refusal),
        }
    }
}

impl From<Fix> for Outcome {
    fn from(
        Fix {
            location,
            override_added,
        }: Fix,
    ) -> Self {
        Self::Fixable {
            form: location.form,
            file: location.file,
            line: location.line,
            override_added,
        }
    }
}

/// `report` hears of each finding, with the number of roots begun and of all roots.
pub async fn coverage(
    checkout: &Checkout,
    options: &Options,
    report: impl Fn(&Finding, usize, usize) + Send + Sync + 'static,
) -> Result<Vec<Finding>> {
    let (checkout, options) = (checkout.clone(), options.clone());
    blocking(move || {
        let heads = heads(&checkout);
        let mut findings = for_each_head(&checkout, &options, &heads, |team, head, begun| {
            let units = expand(team, head.clone(), &|_| false);
            let shares = at_once(team.iter_mut().enumerate(), |(number, session)| {
                let mut findings = Vec::new();
                for unit in units.iter().filter(|unit| unit.session == number) {
                    examine(session, unit, &mut |finding| {
                        report(
                            &finding,
                            begun.load(Ordering::Relaxed).min(heads.len()),
                            heads.len(),
                        );
                        findings.push(finding);
                    });
                }
                findings
            });
            shares.concat()
        })?;
        findings.sort_by(|a, b| a.root.cmp(&b.root));
        Ok(findings)
    })
    .await
}

fn examine(session: &mut Session, unit: &Unit, found: &mut dyn FnMut(Finding)) {
    let mut add = |workload: Option<&Target>, container: Option<&str>, outcome| {
        found(Finding {
            root: unit.label(),
            workload: workload.cloned(),
            container: container.map(str::to_owned),
            outcome,
        });
    };
    let stage = match &unit.stage {
        Ok(stage) => stage,
        Err(error) => {
            let file = unit.declared_in(session.checkout);
            let error = file.into_iter().fold(error.clone(), Error::in_file);
            return add(None, None, error.into());
        }
    };
    for skipped in &stage.skipped {
        add(None, None, skipped.clone().into());
    }
    let wishes: Vec<_> = stage
        .objects
        .iter()
        .flat_map(|object| {
            let all = containers(&object.body).unwrap_or_default().into_iter();
            all.filter_map(move |(container, _)| Some((object, doubling(object, container).ok()?)))
        })
        .collect();
    // Whatever stops the survey, each plan of its own then reports.
    let mut together = survey(session, &unit.recipe, &wishes).unwrap_or_default();
    let mut position = 0;
    for object in &stage.objects {
        let target = target_of(object);
        if let Some(refusal) = limit_of_another_kind(object) {
            let clues = Clues::of(&unit.recipe, object.id.clone());
            let files = stage.files.iter().map(|(file, _)| file.as_str());
            let refusal = clues.point_among(session.checkout, files, &["memory".into()], refusal);
            add(Some(&target), None, refusal.into());
        }
        for (container, _) in containers(&object.body).unwrap_or_default() {
            let fix = doubling(object, container).and_then(|wish| {
                let surveyed = together.remove(&position);
                position += 1;
                surveyed.map_or_else(|| fix_alone(session, unit, &target, wish), Ok)
            });
            add(
                Some(&target),
                Some(container),
                fix.map_or_else(Outcome::from, Outcome::from),
            );
        }
    }
}

fn target_of(object: &Object) -> Target {
    let ObjectId {
        kind,
        namespace,
        name,
    } = object.id.clone();
    Target {
        kind,
        namespace,
        name,
    }
}

fn no_limit() -> Error {
    Reason::NotSet.because("it has no memory limit")
}

fn doubling(object: &Object, container: &str) -> Result<Wish> {
    let field = Field::MemoryLimit {
        container: container.to_owned(),
    };
    let limit = field
        .route(&object.body)?
        .get(&object.body)
        .and_then(scalar_text)
        .ok_or_else(no_limit)?;
    let Bytes(size) = limit
        .parse()
        .map_err(|cause| Reason::Unsupported.because(format!("{cause}")))?;
    Ok(Wish {
        field,
        previous: None,
        desired: Bytes(size.saturating_mul(2)).to_string(),
    })
}

fn fix_alone(session: &mut Session, unit: &Unit, target: &Target, wish: Wish) -> Result<Fix> {
    let proof = plan_with(session, &unit.recipe, target, &[wish])?;
    Ok(Fix {
        location: proof.locations.into_iter().next().ok_or_else(no_limit)?,
        override_added: proof.override_added,
    })
}

fn limit_of_another_kind(object: &Object) -> Option<Error> {
    let kind = &object.id.kind;
    let is_known = containers(&object.body).is_some() || object.deliverer().is_some();
    if is_known || kind == "CustomResourceDefinition" || !sets_memory_limit(object) {
        return None;
    }
    Some(if object.is_custom_resource() {
        Reason::OperatorManaged.because(format!("an operator makes the pods of a {kind}"))
    } else {
        Reason::Unsupported.because(format!("Stanch does not change the limits of a {kind}"))
    })
}
