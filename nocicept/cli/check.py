from nocicept.cli.common import DEFAULT_CONFIG, ConfigFile
from nocicept.contract import InputError


def command(config_file: ConfigFile = DEFAULT_CONFIG) -> None:
    """Validate the config, the models and access to the broker."""
    from nocicept.connectors import mqtt
    from nocicept.runtime import config
    from nocicept.runtime.deployment import Deployment

    settings, problems = config.load(config_file), []
    print(f"ok  config {config_file}")
    for flow in settings.flows.values():
        try:
            deployment = Deployment.load(flow)
            print(f"ok  flow {flow.name}: model {deployment.version}, {deployment.model.layout}")
        except InputError as problem:
            problems.append(str(problem))
    try:
        client = mqtt.connect(settings.broker, settings.subscriptions)
        client.disconnect()
        version = "5" if client.protocol.value == 5 else "3.1.1"
        topics = ", ".join(settings.subscriptions)
        print(f"ok  broker {settings.broker.address}: MQTT {version}, subscribed to {topics}")
    except InputError as problem:
        problems.append(str(problem))
    if problems:
        raise InputError(". Also, ".join(problems))
