#compdef knarr
# zsh completion for knarr. After compinit, load it with: source <(knarr completion zsh)

_knarr() {
	local -a found
	found=(${(f)"$(${~words[1]} completion candidates "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	if (( $#found )); then
		compadd -a found
	else
		compset -P '-*='
		_files
	fi
}

# From a file in fpath, zsh runs this text as the function's body.
if [[ $funcstack[1] == _knarr ]]; then
	_knarr "$@"
else
	compdef _knarr knarr
fi
