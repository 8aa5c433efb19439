//! One stage of a render: what it reads, and what it hands to a renderer.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Form, Overlay, Purpose, Recipe, Repository, Session, Stage,
    process::Renderer,
    session::{Job, Staged},
};
use crate::{
    checkout::{Content, join},
    delivery::GitSource,
    error::{Error, Reason, Result},
    object::{Object, ObjectId},
    yaml::{self, YamlError},
};

/// Made-up inputs, such as inline values, are written below this folder.
const INPUTS: &str = ".stanch-input";

pub(super) struct Pass<'a, 's> {
    pub session: &'a mut Session<'s>,
    pub recipe: &'a Recipe,
    pub purpose: Purpose,
    pub stage: Stage,
    /// Kustomization folders whose references have been followed.
    pub walked: BTreeSet<String>,
    pub looked_at: RefCell<BTreeSet<String>>,
    earlier: &'a [Arc<Stage>],
    overlay: &'a Overlay,
    staged: BTreeMap<String, Staged>,
}

impl<'a, 's> Pass<'a, 's> {
    pub fn new(
        session: &'a mut Session<'s>,
        recipe: &'a Recipe,
        earlier: &'a [Arc<Stage>],
        overlay: &'a Overlay,
        purpose: Purpose,
    ) -> Self {
        let (stage, walked, looked_at, staged) = Default::default();
        Self {
            session,
            recipe,
            purpose,
            stage,
            walked,
            looked_at,
            earlier,
            overlay,
            staged,
        }
    }

    /// What Git renders comes first, so that markers and edits flow through it.
    pub fn lookup(&self, id: &ObjectId) -> Option<&'a Object> {
        let rendered = self.earlier.iter().rev().flat_map(|stage| &stage.objects);
        rendered
            .chain(self.recipe.context.iter())
            .find(|object| object.id.may_be(id))
    }

    /// The status that the cluster reports for an object, or null.
    pub fn status(&self, id: &ObjectId) -> &'a Value {
        let live = self.recipe.context.iter().find(|object| object.id == *id);
        live.map_or(&Value::Null, |object| &object.body["status"])
    }

    pub fn note(&mut self, note: String) {
        if !self.stage.notes.contains(&note) {
            self.stage.notes.push(note);
        }
    }

    /// The top folder of a Git source that `deliverer` reads `path` from.
    pub fn git_top(
        &mut self,
        deliverer: &ObjectId,
        source: Option<&GitSource>,
        path: &str,
    ) -> Result<String> {
        let is_local = self
            .recipe
            .repository
            .holds(self.session.checkout, source, path);
        match source {
            Some(source) if !is_local || (source.pinned && self.delivers_values()) => {
                self.mount_git(source)
            }
            Some(source) => {
                source.require_branch(deliverer)?;
                Ok(String::new())
            }
            None if matches!(self.recipe.repository, Repository::Clone(_)) => Ok(String::new()),
            None => {
                Err(Reason::NotDelivered
                    .because(format!("the source of {deliverer} does not exist")))
            }
        }
    }

    /// Whether this stage takes its values from an earlier one, wherever its own files are.
    fn delivers_values(&self) -> bool {
        !self.earlier.is_empty()
            && self
                .stage
                .deliverer
                .as_ref()
                .is_some_and(|by| by.id.kind == "HelmRelease")
    }

    pub fn mount_git(&mut self, source: &GitSource) -> Result<String> {
        let revision = source.revision.as_deref().unwrap_or("HEAD");
        let name = format!(
            "{} at {revision}",
            crate::remote::without_credentials(&source.url)
        );
        self.session
            .mount(&name, |fetcher| fetcher.git_archive(&source.url, revision))
    }

    /// The real path of a reference made in `folder`.
    pub fn resolve(&mut self, folder: &str, reference: &str) -> Result<String> {
        let resolved = self.session.resolve(folder, reference)?;
        for (link, target) in resolved.links {
            self.link(link, target);
        }
        Ok(resolved.path)
    }

    pub fn has(&self, path: &str) -> bool {
        let (tree, _, inner) = self.session.tree(path);
        tree.has(inner)
    }

    pub fn is_folder(&self, path: &str) -> bool {
        let (tree, _, inner) = self.session.tree(path);
        tree.is_folder(inner)
    }

    /// The paths, from `folder`, of everything below it.
    pub fn names_under(&self, folder: &str) -> Vec<String> {
        let (tree, _, inner) = self.session.tree(folder);
        let skip = join(inner, "").len();
        tree.under(inner)
            .map(|path| path[skip..].to_owned())
            .collect()
    }

    /// Reads the file at a real path, without letting the renderer see it.
    pub fn peek(&self, path: &str) -> Result<Content> {
        self.looked_at.borrow_mut().insert(path.to_owned());
        if let Some(content) = self.overlay.get(path) {
            return Ok(content.clone());
        }
        self.session.file(path)?.ok_or_else(|| {
            Reason::RenderFailed.because(format!("{} does not exist", self.session.describe(path)))
        })
    }

    /// Reads the file at a real path as an input of this stage.
    pub fn read(&mut self, path: &str, form: Form) -> Result<Content> {
        let content = self.peek(path)?;
        if !self.staged.contains_key(path) {
            if form != Form::GeneratorInput {
                refuse_alias_bomb(&content, path)?;
            }
            self.stage.files.push((path.to_owned(), form));
            self.write(path, content.clone());
        }
        Ok(content)
    }

    pub fn document(&self, path: &str, content: &[u8]) -> Result<Value> {
        yaml::document(content).map_err(|cause| cause.refusal(&self.session.describe(path)))
    }

    /// What the renderer will find at a path.
    pub fn write(&mut self, path: &str, content: impl Into<Content>) {
        self.staged
            .insert(path.to_owned(), Staged::File(content.into()));
    }

    pub fn write_json(&mut self, path: &str, value: &Value) {
        self.write(path, value.to_string().into_bytes());
    }

    pub fn link(&mut self, path: String, target: String) {
        self.staged.insert(path, Staged::Link(target));
    }

    /// An unused path for a made-up input.
    pub fn input_path(&self, name: &str) -> String {
        format!("{INPUTS}/{}/{name}", self.staged.len())
    }

    pub fn execute(&mut self, renderer: Renderer, arguments: Vec<String>) -> Result<Arc<str>> {
        if self.purpose == Purpose::Listing {
            return Ok("".into());
        }
        let job = Job {
            renderer,
            arguments,
            files: self.staged.clone(),
        };
        if let Some(output) = self
            .session
            .outputs
            .get(&job)
            .filter(|_| self.purpose != Purpose::Repeat)
        {
            return Ok(output.clone());
        }
        let output = self
            .session
            .run(&job)
            .map_err(|error| self.explain(error))?;
        if self.session.keeps_every_output
            || (self.purpose == Purpose::Faithful && self.overlay.is_empty())
        {
            self.session.outputs.insert(job, output.clone());
        }
        Ok(output)
    }

    /// A renderer often cannot say which file is broken, and never that a Secret was left out.
    fn explain(&self, error: Error) -> Error {
        if error.reason() != Some(Reason::RenderFailed) || self.purpose == Purpose::Marking {
            return error;
        }
        let yaml_files = self
            .stage
            .files
            .iter()
            .filter(|(_, form)| !matches!(form, Form::ChartTemplate | Form::GeneratorInput));
        let mut broken =
            yaml_files.filter_map(|(file, _)| self.document(file, &self.peek(file).ok()?).err());
        broken.next().unwrap_or_else(|| {
            Reason::RenderFailed.because(
                [&[error.to_string()], self.stage.notes.as_slice()]
                    .concat()
                    .join("; "),
            )
        })
    }

    /// The objects in a renderer's output.
    pub fn objects(&mut self, output: &str) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for text in split_documents(output) {
            if !self.session.parsed.contains_key(text) {
                let parsed = objects_in(text.as_bytes()).map_err(|cause| {
                    Reason::RenderFailed.because(format!("cannot read what was rendered: {cause}"))
                })?;
                self.session.parsed.insert(text.to_owned(), parsed);
            }
            objects.extend_from_slice(&self.session.parsed[text]);
        }
        Ok(objects)
    }
}

/// Each document with the `---` that starts it.
pub(super) fn split_documents(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices("\n---").map(|(at, _)| at + 1);
    let starts = starts.filter(|at| text[at + 3..].starts_with(['\n', '\r', ' ']));
    let mut from = 0;
    starts
        .chain([text.len()])
        .map(move |to| &text[std::mem::replace(&mut from, to)..to])
}

/// The Kubernetes objects in a file, with lists taken apart.
pub(crate) fn objects_in(content: &[u8]) -> Result<Vec<Object>, YamlError> {
    let documents = yaml::documents(content)?
        .into_iter()
        .flat_map(|mut document| {
            let is_list = document["kind"]
                .as_str()
                .is_some_and(|kind| kind.ends_with("List"));
            match document
                .get_mut("items")
                .filter(|_| is_list)
                .map(Value::take)
            {
                Some(Value::Array(items)) => items,
                _ => vec![document],
            }
        });
    Ok(documents
        .map(Object::new)
        .filter(|object| !object.id.kind.is_empty())
        .collect())
}

/// A quick answer for the usual bomb. The caps on the renderer stop any other.
fn refuse_alias_bomb(content: &[u8], path: &str) -> Result<()> {
    let text = str::from_utf8(content).unwrap_or_default();
    let names_something = |sign: char| {
        let starts_a_word = |(at, _): &(usize, &str)| !text[..*at].ends_with(char::is_alphanumeric);
        let mut after = text
            .match_indices(sign)
            .filter(starts_a_word)
            .map(|(at, _)| &text[at + 1..]);
        after.any(|rest| rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
    };
    if names_something('&')
        && names_something('*')
        && yaml::parse(text).err() == Some(YamlError::TooLarge)
    {
        return Err(YamlError::TooLarge.refusal(path));
    }
    Ok(())
}
