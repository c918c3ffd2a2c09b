# Presses Tab in an interactive zsh, and prints the last word of the line that results.
# usage: zsh complete.zsh COMPLETION_FILE LINE
zmodload zsh/zpty
zpty shell TERM=dumb zsh -f -i
zpty -w shell "fpath=(${(q)1:h} \$fpath); autoload compinit; compinit -D -u"
zpty -w shell 'opscope() { print -r -- "RE""SULT<${@[-1]}>" }'
zpty -w shell "$2"$'\t'
zpty -r shell output '*RESULT<*>*'
print -r -- ${${output##*RESULT<}%%>*}
zpty -d shell
