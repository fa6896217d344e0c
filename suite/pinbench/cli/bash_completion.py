"""Completion in bash, which breaks words at the `:`, `@` and `=` that setups hold. click's script gets only pieces."""

import os
import re
import shlex

from click.shell_completion import BashComplete, CompletionItem, split_arg_string

from pinbench.cli.completion import paths_from

_SOURCE = """\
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
_SPECIAL = re.compile(r"""[\s\\'"`$&|;<>()\[\]{}*?!#]""")
_CURSOR = "\0"


class WholeWordsBash(BashComplete):
    """COMP_TYPED is the line up to the cursor, and COMP_PIECE the end of it that bash will replace."""

    source_template = _SOURCE

    def complete(self) -> str:
        if "COMP_TYPED" not in os.environ:  # click's own script is calling
            return super().complete()
        line, piece = os.environ["COMP_TYPED"], os.environ.get("COMP_PIECE", "")
        *before, word = split_arg_string(line + _CURSOR)
        word, is_quoted = word.removesuffix(_CURSOR), _is_in_quotes(line)
        option = found[0] if (found := re.match(r"-[^=]*=", word)) else ""
        items = self.get_completions(before[1:], word)
        values = [each.value for each in items if each.type == "plain"]
        if not values:
            return "\n".join(map(self.format_completion, items))
        # bash turns to its own list of files only where it is given no words.
        values += [path for each in items if each.type == "file" for path in paths_from(each.value)]
        kept = len(word) - len(piece if is_quoted else "".join(split_arg_string(piece)))
        ends = ((option + value)[kept:] for value in values if value.isprintable())
        replies = (end if is_quoted else _SPECIAL.sub(r"\\\g<0>", end) for end in ends)
        return "\n".join(self.format_completion(CompletionItem(reply)) for reply in replies)


def _is_in_quotes(line: str) -> bool:
    try:
        shlex.split(line + _CURSOR)
    except ValueError:
        return True
    return False
