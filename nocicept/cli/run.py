import logging

from nocicept.cli.common import DEFAULT_CONFIG, ConfigFile


def command(config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run the service until it is interrupted."""
    from nocicept.runtime import children, config, service

    logging.basicConfig(format=children.LOG_FORMAT, force=True)
    service.serve(config.load(config_file))
