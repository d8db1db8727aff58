"""A Hydra app whose config is ours. Try: python examples/hydra_app/fix.py profile=minimal model=ollama"""

import hydra

import dshconf


@hydra.main(config_path="pkg://dshconf.conf", config_name="config", version_base=None)
def main(cfg):
    print(dshconf.run("Fix the failing test", cfg).text)


if __name__ == "__main__":
    main()
