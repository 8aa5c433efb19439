//! Finding, in a log, the line that says why a program failed.

use super::{
    Diagnosis,
    signs::{Known, known, shows},
};

/// An error further than this from the end, with nothing to mark it fatal, was survived.
const LAST_WORDS: usize = 5;

const FATAL: &str =
    "panic:|panicked at|fatal|*exception|*error:|[emerg]|unhandled|segmentation fault|caused by:";
const SURVIVED: &str = "retrying|will retry|warn|level=info|level=debug|\"info\"|\"debug\"|[info]| info |[debug]| debug |ignoring|falling back|skipping";
const RECOVERED: &str = "listening on|connected to|connection established|ready to accept|server started|started server";

/// Faults in what the program depends on, which no change to its image cures.
const OF_THE_SURROUNDINGS: &[Known] = known! {
    "dependency-dns": "no such host|enotfound|eai_again|unknownhostexception|name or service not known|name resolution|could not translate host name|could not resolve host|host not found in upstream|failed to lookup address|bad address '|server misbehaving"
        => "a host name that it needs does not resolve in DNS",
        "Check that name, that its Service exists in the namespace meant, and that DNS works.";
    "dependency-refused": "connection refused|econnrefused|connection to * refused|connectionrefusederror|can't connect to mysql server"
        => "something that it depends on refuses the connection",
        "Check that this dependency is running, and that its Service has ready endpoints on that port.";
    "dependency-unreachable": "dial tcp*timeout|etimedout|connection timed out|connect timed out|no route to host|network is unreachable|ehostunreach"
        => "something that it depends on does not answer",
        "Check the dependency's address, and the NetworkPolicies and firewalls on the way to it.";
    "dependency-full": "too many connections|too many clients|remaining connection slots|max number of clients"
        => "a server that it depends on has no connections left",
        "Lower the pool sizes or the replicas, or raise the server's limit.";
    "certificate-expired": "certificate has expired|certificateexpiredexception|cert_has_expired"
        => "a TLS certificate has expired",
        "Renew that certificate.";
    "certificate-untrusted": "x509:|certificate verify failed|pkix path|self-signed certificate|self signed certificate|unable to verify the first certificate"
        => "it does not accept a server's TLS certificate",
        "Give it the certificate's authority, or use a name that the certificate covers.";
    "rbac": "is forbidden: user*system:serviceaccount|is forbidden: user*cannot"
        => "its ServiceAccount lacks an RBAC permission",
        "Grant that verb and resource to its ServiceAccount.";
    "cloud-permission": "is not authorized to perform|accessdenied:|(accessdenied|accessdeniedexception: user|unable to locate credentials|nocredentialproviders|could not find default credentials|invalididentitytoken"
        => "its cloud credentials are missing or lack a permission",
        "Check the cloud role that is bound to its ServiceAccount.";
    "login-refused": "authentication failed|access denied for user|wrongpass|noauth authentication|invalid credentials|login failed for user|access_refused|401 unauthorized|invalid api key"
        => "something that it depends on rejects its credentials",
        "Check that the Secret holds the current credentials.";
    "database-missing": "database * does not exist|unknown database"
        => "its database does not exist",
        "Create the database, or correct its name.";
    "disk-full": "no space left on device|disk quota exceeded"
        => "a disk that it writes to is full",
        "Enlarge that volume, or free space on it.";
    "too-many-files": "too many open files"
        => "it has run out of file descriptors or inotify watches",
        "Look for a leak, or raise the node's limits.";
};

const OF_THE_PROGRAM: &[Known] = known! {
    "heap-exhausted": "java heap space|gc overhead limit|outofmemoryerror: metaspace|javascript heap out of memory|system.outofmemoryexception|allowed memory size of"
        => "its runtime's own heap is exhausted, below the container's limit",
        "Raise the heap's size (such as -Xmx or --max-old-space-size), and the memory limit with it.";
    "wrong-architecture": "exec format error"
        => "its program is built for another CPU architecture, or is a script with no #! line",
        "Publish the image for the node's architecture.";
    "port-in-use": "address already in use|eaddrinuse|port * already in use"
        => "a port that it binds is already in use",
        "Containers of a pod share their ports, and with hostNetwork the node's: give it another.";
    "privileged-port": "bind*permission denied|listen eacces"
        => "it may not bind its port",
        "Use a port above 1023, or add the capability NET_BIND_SERVICE.";
    "read-only": "read-only file system|erofs"
        => "it writes to a read-only file system",
        "Mount an emptyDir at that path. readOnlyRootFilesystem and ConfigMap mounts are read-only.";
    "variable-missing": "env*variable*not set|env*variable*not defined|env*variable*required|env*variable*missing|env*variable*not found|env*variable*must be|missing*env*var|required*env*var|missing*required env|env var*not set|env var*required|env var*missing|could not resolve placeholder|unbound variable|parameter not set|parameter null or not set|required key * missing value|password is not specified"
        => "an environment variable or setting that it needs is not set",
        "Add it to the container's env, or to the ConfigMap or Secret that feeds it.";
    "bad-argument": "flag provided but not defined|unknown flag|unknown shorthand flag|unrecognized argument|unrecognized option|unrecognized vm option|unknown option|invalid option|unexpected argument|no such option|unknown command"
        => "it does not accept one of its arguments",
        "Correct args for this version of the image.";
    "code-missing": "modulenotfounderror|importerror|cannot find module|err_module_not_found|classnotfoundexception|noclassdeffounderror|could not find or load main class|unable to access jarfile|error while loading shared libraries|error loading shared library|cannot load such file|glibc_*not found|unsupportedclassversionerror"
        => "its image lacks a module or library that it needs",
        "Rebuild the image with it.";
    "command-not-found": "command not found|*sh: *: not found|exec /*no such file or directory|executable file not found"
        => "a command that it runs, or that command's interpreter, does not exist in the image",
        "Correct the command or the image. A script with CRLF line ends fails like this too.";
    "configuration-invalid": "yaml: line|yaml: unmarshal|scannererror|parsererror|unknown directive|unknown field|fail*pars*config|error*pars*config|invalid config|config*is invalid|config*syntax error|toml: line|bad directive"
        => "its configuration is not valid",
        "Correct the configuration, starting with its last change.";
    "permission-denied": "permission denied|eacces|operation not permitted|accessdeniedexception"
        => "its user lacks a permission on a file or device",
        "Match runAsUser and fsGroup to the file's owner.";
    "file-missing": "no such file or directory|enoent|filenotfound|nosuchfileexception|config file*not found"
        => "a file that it needs does not exist",
        "Check that path against its volumeMounts, the keys that they hold, and the image.";
};

/// The line that best explains a failure.
pub(super) struct Clue<'a> {
    pub line: &'a str,
    known: Option<&'static Known>,
    is_of_the_surroundings: bool,
}

impl Clue<'_> {
    /// `None` if the line is marked as an error but is of no known cause.
    pub fn diagnosis(&self, opening: &str) -> Option<Diagnosis> {
        let diagnosis = self.known?.diagnosis_citing(opening, self.line);
        let diagnosis = diagnosis.allowing_action(!self.is_of_the_surroundings);
        Some(diagnosis.quoting([self.line]))
    }
}

/// Reads backwards, so that the last error counts and, in a chain of causes, the innermost.
pub(super) fn clue<'a>(lines: &[&'a str]) -> Option<Clue<'a>> {
    let mut unknown = None;
    let messages = lines.iter().rev().filter(|line| !is_part_of_a_trace(line));
    for (distance, &line) in messages.enumerate() {
        let is_fatal = shows(line, FATAL);
        let was_survived = shows(line, SURVIVED) && !shows(line, "fatal|panic");
        if (distance >= LAST_WORDS && (!is_fatal || unknown.is_some()))
            || (distance > 0 && was_survived && !shows(line, RECOVERED))
        {
            continue;
        }
        let outer = Known::find(OF_THE_SURROUNDINGS, line);
        let known = outer.or_else(|| Known::find(OF_THE_PROGRAM, line));
        let clue = Clue {
            line: line.trim(),
            known: known.or_else(|| missing_variable(line, lines)),
            is_of_the_surroundings: outer.is_some(),
        };
        if clue.known.is_some() {
            return Some(clue);
        }
        // Nothing before a panic or a recovery is the cause; a closing "fatal: giving up" may have one.
        let is_final = shows(line, "panic:|segmentation fault") || shows(line, RECOVERED);
        if is_fatal || shows(line, "*error|failed") {
            unknown.get_or_insert(clue);
        }
        if is_final {
            break;
        }
    }
    unknown
}

/// Python and Ruby report an unset variable as a missing key.
fn missing_variable(line: &str, lines: &[&str]) -> Option<&'static Known> {
    let is_lookup = |line: &&str| line.contains("os.environ") || line.contains("<frozen os>");
    let is_python = line.starts_with("KeyError") && lines.iter().any(is_lookup);
    let key = super::signs::between(line, "key not found: \"", "\"");
    let is_ruby = key.is_some_and(|key| key == key.to_uppercase());
    let known = OF_THE_PROGRAM.iter().find(|k| k.rule == "variable-missing");
    known.filter(|_| is_python || is_ruby)
}

/// Stack frames and usage text, which can put any number of lines after the message.
fn is_part_of_a_trace(line: &str) -> bool {
    let is_call =
        line.ends_with(')') && line.split_once('(').is_some_and(|(f, _)| !f.contains(' '));
    let starts = [
        "goroutine ",
        "created by ",
        "[signal ",
        "note: run with",
        "Node.js v",
        "}",
    ];
    let is_indented = line.starts_with([' ', '\t']) && !shows(line, "caused by|*error:|---> ");
    is_call || is_indented || starts.iter().any(|start| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(log: &str) -> Option<&'static str> {
        let lines: Vec<_> = log.lines().collect();
        clue(&lines).map(|clue| clue.known.map_or("unknown", |known| known.rule))
    }

    #[test]
    fn the_cause_is_found_above_a_long_trace() {
        let frames = "\tat org.example.Pool.open(Pool.java:88)\n".repeat(60);
        let java = format!(
            "ERROR Application run failed\nBeanCreationException: dataSource\n{frames}Caused by: java.net.UnknownHostException: db\n{frames}"
        );
        assert_eq!(rule(&java), Some("dependency-dns"));
        let frames =
            "net/http.(*Server).Serve(0xc0001, {0x9a, 0xc0})\n\t/go/server.go:3086 +0x5cb\n";
        let go = format!(
            "panic: open /etc/app/key.pem: permission denied\ngoroutine 1 [running]:\n{}",
            frames.repeat(30)
        );
        assert_eq!(rule(&go), Some("permission-denied"));
    }

    #[test]
    fn an_error_that_the_program_survived_is_not_blamed() {
        for (log, expected) in [
            ("dial tcp: connection refused\nconnected to db\nbye", None),
            ("WARN config file x not found\nloading\nbye", None),
            ("connection refused\n1\n2\n3\n4\n5", None),
            (
                "connection refused\npanic: index out of range",
                Some("unknown"),
            ),
            ("KeyError: 'price'", Some("unknown")),
            (
                "ModuleNotFoundError: No module named 'x'",
                Some("code-missing"),
            ),
            ("IllegalStateException: numberOfShards", Some("unknown")),
            (
                "connection refused\nFATAL giving up",
                Some("dependency-refused"),
            ),
        ] {
            assert_eq!(rule(log), expected, "{log}");
        }
    }
}
