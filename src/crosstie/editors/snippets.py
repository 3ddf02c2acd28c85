"""Editors whose settings are a program get a snippet to paste."""

import re
from collections.abc import Callable
from string import Template

from crosstie.editors.known import Entry

_NEOVIM = Template("""\
-- For CodeCompanion.nvim. Merge this into your call of setup, or into its `opts`.
require("codecompanion").setup({
  adapters = {
    acp = {
      $id = function()
        -- The preset for OpenCode is plain ACP, with no login step of its own.
        return require("codecompanion.adapters").extend("opencode", {
          name = "$id",
          formatted_name = $name,
          commands = { default = { $argv } },$companion_env
        })
      end,
    },
  },
  interactions = { chat = { adapter = "$id" } },
})

-- Or, for avante.nvim:
require("avante").setup({
  provider = "$id",
  acp_providers = {
    $id = {
      command = $command,
      args = { $args },
      env = { $avante_env },
    },
  },
})
""")

_EMACS = Template("""\
;; For agent-shell. Add this to your init file, then run M-x agent-shell.
(with-eval-after-load 'agent-shell
  (add-to-list
   'agent-shell-agent-configs
   (agent-shell-make-agent-config
    :identifier '$id
    :mode-line-name $name
    :buffer-name $name
    :shell-prompt "$id> "
    :shell-prompt-regexp "$id> "
    :client-maker (lambda (buffer)
                    (acp-make-client
                     :command $command
                     :command-params '($args)
                     :environment-variables '($env)
                     :context-buffer buffer)))))
""")


def neovim(entry: Entry) -> str:
    words = [_quoted(word) for word in entry.argv]
    env = [f"{name} = {_quoted(value)}" for name, value in entry.env.items()]
    return _NEOVIM.substitute(
        id=_identifier(entry.name),
        name=_quoted(entry.name),
        argv=", ".join(words),
        command=words[0],
        args=", ".join(words[1:]),
        companion_env=f"\n          env = {{ {', '.join(env)} }}," if env else "",
        # Some versions of avante.nvim pass on only PATH.
        avante_env=", ".join(['HOME = os.getenv("HOME")', *env]),
    )


def emacs(entry: Entry) -> str:
    return _EMACS.substitute(
        id=_identifier(entry.name),
        name=_quoted(entry.name),
        command=_quoted(entry.argv[0]),
        args=" ".join(map(_quoted, entry.argv[1:])),
        env=" ".join(_quoted(f"{name}={value}") for name, value in entry.env.items()),
    )


SNIPPETS: dict[str, Callable[[Entry], str]] = {"neovim": neovim, "emacs": emacs}


def _quoted(text: str) -> str:
    """A string in both Lua and Emacs Lisp. `setup` admits no control characters."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _identifier(name: str) -> str:
    word = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    return word if word.startswith("crosstie") else f"crosstie_{word}"
