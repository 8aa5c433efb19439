//! Model-labelled lines, as runtimes and libraries print them. Every secret is made up.
//!
//! In the files, `«…»` is the secret, `⏎` a line break and `␛` the escape character. `‹a32›` is 32
//! generated characters of an alphabet in `generate`, and `‹=…›` is the base64 of some text, so no
//! file holds anything that a scanner would take for a leak.

use base64::{Engine, engine::general_purpose::STANDARD};
use stanch_redact::Redacted;

const PARTS: [(&str, &str, &str); 2] = [
    (
        "first",
        include_str!("corpus/secret-1.txt"),
        include_str!("corpus/innocent-1.txt"),
    ),
    (
        "second",
        include_str!("corpus/secret-2.txt"),
        include_str!("corpus/innocent-2.txt"),
    ),
];
/// Each line is tried with this many sets of generated values.
const DRAWS: u64 = 20;
/// A secret has passed if this many of its characters in a row are left.
const TELLING: usize = 6;

fn generate(recipe: &str, random: &mut fastrand::Rng) -> String {
    const BASE62: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let (alphabet, rest) = recipe.split_at(1);
    let alphabet = match alphabet {
        "=" => return STANDARD.encode(rest),
        "U" => {
            return ["h8", "h4", "h4", "h4", "h12"]
                .map(|part| generate(part, random))
                .join("-");
        }
        "a" => BASE62.to_owned(),
        "b" => format!("{BASE62}+/"),
        "u" => format!("{BASE62}-_"),
        "p" => format!("{BASE62}!#$%^*"),
        "l" => BASE62[..26].to_owned() + &BASE62[52..],
        "C" => BASE62[26..].to_owned(),
        "h" => "0123456789abcdef".to_owned(),
        "H" => "0123456789ABCDEF".to_owned(),
        "d" => "0123456789".to_owned(),
        "k" => "bcdfghjklmnpqrstvwxz2456789".to_owned(),
        other => unreachable!("no alphabet is called {other}"),
    };
    let mut pick = || char::from(alphabet.as_bytes()[random.usize(..alphabet.len())]);
    (0..rest.parse().expect("a length"))
        .map(|_| pick())
        .collect()
}

fn drawn(lines: &str) -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(1);
    let repeated = (0..DRAWS).flat_map(|_| lines.lines());
    repeated.map(move |line| {
        let mut line = line.replace('⏎', "\n").replace('␛', "\x1b");
        while let Some(start) = line.rfind('‹') {
            let end = start + line[start..].find('›').expect("a closing mark");
            let value = generate(&line[start + '‹'.len_utf8()..end], &mut random);
            line.replace_range(start..end + '›'.len_utf8(), &value);
        }
        line
    })
}

/// What is left of a line, if that gives a secret away.
fn leak(marked: &str) -> Option<Redacted> {
    let left = Redacted::new(marked.replace(['«', '»'], ""));
    let mut pieces = marked.split(['«', '»']);
    let public: String = pieces.clone().step_by(2).collect();
    assert!(pieces.nth(1).is_some(), "{marked} marks no secret");
    let mut secrets = marked.split(['«', '»']).skip(1).step_by(2);
    let shows = secrets.any(|secret| {
        let characters: Vec<char> = secret.chars().collect();
        let mut stretches = characters
            .windows(TELLING.min(characters.len()))
            .map(String::from_iter);
        stretches.any(|stretch| left.contains(&stretch) && !public.contains(&stretch))
    });
    shows.then_some(left)
}

/// Prints the figure, and requires it to be at most `allowed` in `out_of`.
#[track_caller]
fn assert_rare(
    what: &str,
    lines: &str,
    (allowed, out_of): (usize, usize),
    fault: impl Fn(&str) -> Option<Redacted>,
) {
    let count = lines.lines().count();
    let mut faults: Vec<_> = (drawn(lines).enumerate())
        .filter_map(|(at, line)| Some((at % count + 1, fault(&line)?)))
        .collect();
    let (found, tried) = (faults.len(), drawn(lines).count());
    faults.sort();
    let by_line = faults.chunk_by(|a, b| a.0 == b.0);
    for same in by_line {
        println!(
            "  line {}, {} times: {:?}",
            same[0].0,
            same.len(),
            same[0].1.as_str()
        );
    }
    println!("{what}: {found} of {tried} draws of {count} lines");
    assert!(found * out_of <= allowed * tried, "{what}");
}

#[test]
fn next_to_no_secret_passes() {
    for (part, secrets, _) in PARTS {
        assert_rare(
            &format!("{part} part, secrets that pass"),
            secrets,
            (2, 100),
            leak,
        );
    }
}

#[test]
fn next_to_no_innocent_line_opens_a_finding() {
    for (part, _, innocent) in PARTS {
        assert_rare(
            &format!("{part} part, false findings"),
            innocent,
            (1, 500),
            |line| {
                let (left, kinds) = Redacted::scan(line);
                (!kinds.is_empty()).then_some(left)
            },
        );
    }
}

#[test]
fn few_innocent_lines_are_masked() {
    for (part, _, innocent) in PARTS {
        assert_rare(
            &format!("{part} part, innocent lines masked"),
            innocent,
            (8, 100),
            |line| Some(Redacted::new(line)).filter(|left| left.as_str() != line),
        );
    }
}

#[test]
fn every_line_reads_back_the_same() {
    for line in PARTS
        .iter()
        .flat_map(|part| drawn(part.1).chain(drawn(part.2)))
    {
        let once = Redacted::new(line.replace(['«', '»'], ""));
        assert_eq!(Redacted::scan(&once), (once.clone(), vec![]));
        assert!(
            once.as_str() != stanch_redact::MASK || !line.contains(' '),
            "{line} is lost whole"
        );
    }
}
