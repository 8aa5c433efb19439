#!/bin/sh
# Installs `stanch` from the Git repository's HEAD and from the packaged crates, both outside the
# checkout, and takes each program from `stanch install` to a pull request.
set -eu
checkout=$PWD
target=$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The workspace's own target directory and debug profile let cargo reuse most dependencies.
install_as() {
    root=$scratch/$1
    shift
    (cd "$scratch" && CARGO_PROFILE_DEV_DEBUG=false cargo install --debug --target-dir "$target" --root "$root" "$@")
}

install_as from-git --locked --git "file://$checkout" --rev "$(git rev-parse HEAD)" stanch

# The crates are in no registry, so each is patched in from its own unpacked archive.
rm -f "$target"/package/*.crate
cargo package --workspace --locked --no-verify --allow-dirty
mkdir "$scratch/crates"
echo '[patch.crates-io]' > "$scratch/patches.toml"
for archive in "$target"/package/*.crate; do
    name=$(basename "${archive%-*}")
    mkdir "$scratch/crates/$name"
    tar -xzmf "$archive" --strip-components 1 -C "$scratch/crates/$name"
    [ "$name" = stanch ] || echo "$name.path = '$scratch/crates/$name'" >> "$scratch/patches.toml"
done
# The patches change the lock file's entries for Stanch's own crates, and no others.
cargo metadata --format-version 1 --config "$scratch/patches.toml" --manifest-path "$scratch/crates/stanch/Cargo.toml" > /dev/null
install_as from-crates --locked --config "$scratch/patches.toml" --path "$scratch/crates/stanch"

for source in from-git from-crates; do
    STANCH_PROGRAM=$scratch/$source/bin/stanch cargo test --workspace --locked --test scenarios shipping::trial
done
