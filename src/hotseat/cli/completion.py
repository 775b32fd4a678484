"""`hotseat completion`. Its scripts call `hotseat __complete`, which `completing.py` answers."""

import click

from hotseat.cli import options
from hotseat.model.values import Duration

# None of them lets the shell expand a candidate, as `compgen -W` would: a caller picks its tenant.
_SCRIPTS = {
    "bash": r"""
_hotseat() {
    local program=${1/#\~\//$HOME/} kind line
    COMPREPLY=()
    {
        read -r kind
        while IFS= read -r line; do COMPREPLY+=("$line"); done
    } < <("$program" __complete bash @SECONDS@ "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
    if [[ $kind == files ]]; then compopt -o default 2>/dev/null; fi
    return 0
}
complete -F _hotseat hotseat
""",
    "zsh": r"""
#compdef hotseat
_hotseat() {
    local program=${${(Q)words[1]}/#\~\//$HOME/}
    local -a typed lines
    typed=("${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}")
    lines=("${(@f)$("$program" __complete zsh @SECONDS@ "${typed[@]}" 2>/dev/null)}")
    if [[ $lines[1] == files ]]; then
        compset -P '--[a-z-]#='
        _files
    else
        shift lines
        compadd -a lines
    fi
}
if [[ $funcstack[1] == _hotseat ]]; then _hotseat "$@"; else compdef _hotseat hotseat; fi
""",
    "fish": r"""
function __hotseat_complete
    set -l typed (commandline -opc)
    set -l last (commandline -ct | string unescape)
    set -l program (string replace -r '^~/' $HOME/ -- $typed[1])
    set -e typed[1]
    set -l lines ($program __complete fish @SECONDS@ $typed "$last" 2>/dev/null)
    if test "$lines[1]" = files
        complete --do-complete "__hotseat_files "(commandline -ct)
    else if set -q lines[2]
        printf '%s\n' $lines[2..-1]
    end
end
complete --command hotseat --no-files --arguments '(__hotseat_complete)'
""",
}


@click.command()
@click.argument("shell", metavar="bash|zsh|fish", type=click.Choice(list(_SCRIPTS)))
@options.duration("--names-timeout", default="1s", help="How long Tab waits for a server's names.")
def completion(shell: str, names_timeout: Duration) -> None:
    """Print the script that completes commands, options and live names in a shell.

    \b
      source <(hotseat completion bash)    # in ~/.bashrc
      source <(hotseat completion zsh)     # in ~/.zshrc, after compinit
      hotseat completion fish | source     # in ~/.config/fish/config.fish
    """
    click.echo(_SCRIPTS[shell].strip().replace("@SECONDS@", f"{names_timeout.seconds:g}"))
