"""The flags of a Hydra app. Hydra 1.3's own parser cannot be built on Python 3.14."""

import argparse

import hydra

_TOPICS = "all", "config", "defaults", "defaults-tree", "plugins", "searchpath"


def hydra_parser() -> argparse.ArgumentParser:
    usage = "evosearch [-m] [KEY=VALUE ...] (see --help)"
    parser = argparse.ArgumentParser("evosearch", usage, add_help=False)
    add = parser.add_argument
    add("overrides", nargs="*", help="settings, as KEY=VALUE")
    add("--help", "-h", action="store_true", help="show evosearch's help")
    add("--hydra-help", action="store_true", help="show this help")
    add("--version", action="version", version=f"Hydra {hydra.__version__}")
    add("--run", "-r", action="store_true", help="train one config, as is the default")
    add("--multirun", "-m", action="store_true", help="run a grid or a search")
    add("--cfg", "-c", choices=("job", "hydra", "all"), help="print the config, and run nothing")
    add("--resolve", action="store_true", help="with --cfg, fill in the interpolations")
    add("--package", "-p", help="with --cfg, print only this part")
    add("--info", "-i", nargs="?", const="all", choices=_TOPICS, help="say how Hydra composes")
    add("--config-dir", "-cd", help="a folder of your own config files")
    add("--config-path", "-cp", help="the same as --config-dir")
    add("--config-name", "-cn", help="a primary config of your own")
    add("--shell-completion", "-sc", action="store_true", help="see Hydra's docs on tab completion")
    add("--experimental-rerun", help="refused: use `evosearch reproduce`")
    return parser
