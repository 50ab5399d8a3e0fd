import logging

from nocicept.cli.common import DEFAULT_CONFIG, ConfigFile


def command(config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """Run the service until it is interrupted."""
    from nocicept.runtime import config, link_process, service

    logging.basicConfig(format=link_process.LOG_FORMAT, force=True)
    service.serve(config.load(config_file))
