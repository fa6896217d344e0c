"""Completion in each shell. click's own scripts cut words at the `:`, `@`, `=` and `,` that setups and lists hold."""

import os
import re
import shlex
from collections.abc import Iterable

from click.shell_completion import ShellComplete, split_arg_string

from pinbench.cli.completion import paths_from

_SPECIAL = re.compile(r"""[\s\\'"`$&|;<>()\[\]{}*?!#]""")
_CURSOR = "\0"


class _Shell(ShellComplete):
    """Its script puts the line up to the cursor in COMP_TYPED, and gets lines of KIND,VALUE."""

    def complete(self) -> str:
        *before, word = split_arg_string(os.environ.get("COMP_TYPED", "") + _CURSOR)
        word = word.removesuffix(_CURSOR)
        option = found[0] if (found := re.match(r"-[^=]*=", word)) else ""
        items = self.get_completions(before[1:], word)
        values = [each.value for each in items if each.type == "plain"]
        if not values:
            return "\n".join(f"{each.type}," for each in items)
        # A shell turns to its own list of files only where it is given no words.
        values += [path for each in items if each.type == "file" for path in paths_from(each.value)]
        words = (option + value for value in values if value.isprintable())
        return "\n".join(f"plain,{reply}" for reply in self.replies(word, words))

    def replies(self, typed: str, words: Iterable[str]) -> Iterable[str]:
        return words


class Bash(_Shell):
    name = "bash"
    source_template = """\
%(complete_func)s() {
    local kind value
    COMPREPLY=()
    while IFS= read -r value; do
        kind=${value%%%%,*} value=${value#*,}
        case $kind in
            plain) COMPREPLY+=("$value") ;;
            file) compopt -o default ;;
            dir) compopt -o dirnames ;;
        esac
    done < <(COMP_TYPED=${COMP_LINE:0:COMP_POINT} COMP_PIECE=$2 %(complete_var)s=bash_complete "${1/#\\~/$HOME}")
    if [[ ${#COMPREPLY[@]} == 1 && $COMPREPLY == *[/:] ]]; then
        compopt -o nospace
    fi
    return 0
}

complete -o nosort -F %(complete_func)s %(prog_name)s
"""

    def replies(self, typed: str, words: Iterable[str]) -> Iterable[str]:
        """bash replaces only COMP_PIECE, the end of the word, and quotes nothing."""
        piece, is_quoted = os.environ.get("COMP_PIECE", ""), _is_in_quotes(os.environ.get("COMP_TYPED", ""))
        kept = len(typed) - len(piece if is_quoted else "".join(split_arg_string(piece)))
        return (word[kept:] if is_quoted else _SPECIAL.sub(r"\\\g<0>", word[kept:]) for word in words)


class Zsh(_Shell):
    name = "zsh"
    source_template = """\
%(complete_func)s() {
    local typed="${words[1,CURRENT-1]} $QIPREFIX$PREFIX" reply
    local -a offered
    for reply in ${(f)"$(COMP_TYPED=$typed %(complete_var)s=zsh_complete %(prog_name)s)"}; do
        case $reply in
            plain,*) offered+=(${reply#*,}) ;;
            file,) compset -P 1 '-*='; _files ;;
            dir,) compset -P 1 '-*='; _files -/ ;;
        esac
    done
    compadd -S '' -- ${(M)offered:#*[/:]}
    compadd -- ${offered:#*[/:]}
    (( compstate[nmatches] ))
}

(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef %(complete_func)s %(prog_name)s
"""


class Fish(_Shell):
    name = "fish"
    source_template = """\
function %(complete_func)s
    set -l typed (commandline -cp | string collect)
    for reply in (COMP_TYPED=$typed %(complete_var)s=fish_complete %(prog_name)s)
        switch $reply
            case 'plain,*'
                string sub --start 7 -- $reply
            case file,
                complete --do-complete "%(complete_func)s_of_files "(commandline -ct) # no such command: it gets files
            case dir,
                __fish_complete_directories (commandline -ct)
        end
    end
end

complete --no-files --command %(prog_name)s --arguments "(%(complete_func)s)"
"""


SHELLS = Bash, Zsh, Fish


def _is_in_quotes(line: str) -> bool:
    try:
        shlex.split(line + _CURSOR)
    except ValueError:
        return True
    return False
