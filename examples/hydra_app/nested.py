"""A Hydra app with a config of its own. Try: python examples/hydra_app/nested.py model@agent.model=ollama"""

import hydra

import dshconf


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    for question in cfg.questions:
        print(dshconf.run(question, cfg.agent).text)


if __name__ == "__main__":
    main()
