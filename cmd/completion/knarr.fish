# fish completion for knarr. Load it with: knarr completion fish | source

function __knarr_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program $words[1]
    set -e words[1]
    type -q $program; or return 1
    set -l found ($program completion candidates $words "$current" 2>/dev/null)
    set -q found[1]; and printf '%s\n' $found
end

complete -c knarr -n '__knarr_candidates >/dev/null' -f -a '(__knarr_candidates)'
