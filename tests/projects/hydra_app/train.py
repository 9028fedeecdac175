import hydra
import lightning.pytorch as pl


@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    pl.Trainer(**config.trainer).fit(hydra.utils.instantiate(config.model))


if __name__ == "__main__":
    main()
