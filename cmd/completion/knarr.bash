# bash completion for knarr. Load it with: source <(knarr completion bash)

_knarr() {
	# COMP_WORDS is also split at = and :, so split the line at spaces only.
	local line=${COMP_LINE:0:COMP_POINT} words
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=("")
	mapfile -t COMPREPLY < <("${words[0]/#\~\//$HOME/}" completion candidates "${words[@]:1}" 2>/dev/null)
	# bash replaces only what follows the =.
	[[ $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
	return 0
}

complete -o default -F _knarr knarr
