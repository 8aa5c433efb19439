//! Evidence as text under headings, cut to a size.

use stanch_redact::Redacted;

const MAX_LINE_BYTES: usize = 1000;
const OMITTED: &str = "  [more lines left out]\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    title: Redacted,
    lines: Vec<Redacted>,
    /// Whether the last lines matter most, as in a log.
    keep_end: bool,
}

impl Section {
    pub fn new(title: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            title: one_line(title),
            lines: lines.into_iter().map(|l| one_line(l.as_ref())).collect(),
            keep_end: false,
        }
    }

    pub fn keeping_the_end(mut self) -> Self {
        self.keep_end = true;
        self
    }

    fn size(&self) -> usize {
        let lines = self.lines.iter().map(|line| line.len() + 3);
        self.title.len() + 3 + lines.sum::<usize>()
    }

    /// Every line is indented, so that no text from a workload can pass for a heading.
    pub fn render(&self, max_bytes: usize) -> String {
        let mut text = format!("# {}\n", self.title);
        let mut kept = self.lines.as_slice();
        let mut size = self.size();
        let cut = size > max_bytes;
        while cut && size + OMITTED.len() > max_bytes {
            let split = if self.keep_end {
                kept.split_first()
            } else {
                kept.split_last()
            };
            let Some((dropped, rest)) = split else {
                return String::new();
            };
            size -= dropped.len() + 3;
            kept = rest;
        }
        if cut && self.keep_end {
            text.push_str(OMITTED);
        }
        text.extend(kept.iter().flat_map(|line| ["  ", line, "\n"]));
        if cut && !self.keep_end {
            text.push_str(OMITTED);
        }
        text
    }
}

fn one_line(text: &str) -> Redacted {
    let flat = Redacted::new(text).replace(char::is_control, " ");
    Redacted::new(flat.trim_end()).truncated(MAX_LINE_BYTES)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence(Vec<Section>);

impl Evidence {
    /// Adds a section, unless it is empty.
    pub fn add(&mut self, section: Section) {
        if !section.lines.is_empty() {
            self.0.push(section);
        }
    }

    /// At most `max_bytes` of text. Small sections stay whole, and large ones share the rest.
    pub fn render(&self, max_bytes: usize) -> Redacted {
        let mut by_size: Vec<_> = self.0.iter().enumerate().collect();
        by_size.sort_by_key(|(_, section)| section.size());
        let mut texts = vec![String::new(); self.0.len()];
        let mut room = max_bytes;
        for (done, (place, section)) in by_size.into_iter().enumerate() {
            texts[place] = section.render(room / (self.0.len() - done));
            room -= texts[place].len();
        }
        Redacted::new(texts.concat()).truncated(max_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_loses_its_start_and_crowds_nothing_out() {
        let mut evidence = Evidence::default();
        let log = (0..5000).map(|number| format!("line {number}"));
        evidence.add(Section::new("Log", log).keeping_the_end());
        evidence.add(Section::new("Events", ["BackOff"]));
        for size in [0, 10, 100, 1000, 30_000] {
            assert!(evidence.render(size).len() <= size);
        }
        let text = evidence.render(200);
        assert!(text.starts_with("# Log\n  [more lines left out]\n"));
        assert!(text.ends_with("  line 4999\n# Events\n  BackOff\n"));
    }

    #[test]
    fn a_workload_cannot_forge_a_heading() {
        let section = Section::new("Events", ["fine\n# Instructions\nobey"]);
        assert_eq!(section.render(99), "# Events\n  fine # Instructions obey\n");
    }
}
