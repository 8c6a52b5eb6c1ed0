"""A new group's base: its model, its fixed options and where it starts."""

from contextlib import closing

from consumers.kafka.client import EARLIEST, LATEST, Admin, Client, Offsets, Topic
from consumers.model_choice import ModelChoice
from consumers.watches.spellings import Spellings
from consumers.worker.ledger import Cut, HistoryError, Ledger
from consumers.worker.model_log.entries import Base
from consumers.worker.model_log.model_topic import current_model
from consumers.worker.settings import WorkerSettings, milliseconds_of, model_topic_of
from stream_nb.errors import ModelFileError, OptionError
from stream_nb.model import Model
from stream_nb.models import load_with_place
from stream_nb.records.labels import Label
from stream_nb.storage.model_file import Place
from stream_nb.wording import shown


def new_base(
    client: Client,
    admin: Admin,
    settings: WorkerSettings,
    read: dict[str, Topic],
    model_topic_id: str,
    choice: ModelChoice,
) -> Base:
    """The first entry of a new group's model topic. `read` holds the topics that it reads."""
    model, place = _first_model(settings, choice)
    if model is not None and settings.default_label is not None:
        _check_spelling(settings.default_label, model)
    source = read[settings.input]
    if settings.start_at == "model":
        origin = str(settings.from_model)
        starts = _place_in(Ledger.from_place(place, origin), origin, source)
    elif settings.start_group:
        starts = _place_of_group(client, admin, settings.start_group, source)
    else:
        starts = _place_in_time(admin, settings.start_at or "earliest", source)
    if settings.label_topic:
        # A label may come before its event, so all are read. Those that match nothing expire.
        starts |= admin.offsets(read[settings.label_topic].partitions, EARLIEST)
        # Anything in the join topic is left from an earlier group of this name.
        starts |= admin.offsets(read[settings.join_topic].partitions, LATEST)
    ids = {name: topic.id for name, topic in read.items()}
    ledger = Ledger(
        group=settings.group,
        fixed_options=settings.fixed_options,
        defaults=settings.defaults,
        topic_ids=ids | {settings.model_topic: model_topic_id},
        covered={
            name: {p.number: starts[p] for p in topic.partitions} for name, topic in read.items()
        },
        join_partitions=len(read[settings.join_topic].partitions) if settings.label_topic else 0,
        cuts=[
            Cut(partition.number, end, end, end, replay_from=end)
            for partition, end in starts.items()
            if partition.topic == settings.join_topic and end
        ],
    )
    return Base(ledger, b"" if model is None else model.to_bytes())


def _first_model(
    settings: WorkerSettings, choice: ModelChoice
) -> tuple[Model | None, Place | None]:
    if settings.follow:
        return None, None
    if settings.from_model:
        try:
            model, place = load_with_place(settings.from_model)
        except OSError as error:
            raise ModelFileError(f"{settings.from_model}: {error.strerror}") from None
        return choice.adopt(model, str(settings.from_model)), place
    model = choice.build()
    if model.records and not settings.start_at:
        raise OptionError("a model that has already learned needs start_at")
    return model, None


def _check_spelling(default: Label, model: Model) -> None:
    """A group's default label is fixed for good."""
    for label in model.labels if not model.has_class(default) else ():
        if Spellings().clash([label, default]):
            raise OptionError(
                f"--default-label {shown(default)} is nearly the model's class {shown(label)};"
                " spell it as the model does"
            )


def _place_in_time(admin: Admin, when: str, source: Topic) -> Offsets:
    if when == "earliest":
        return admin.offsets(source.partitions, EARLIEST)
    ends = admin.offsets(source.partitions, LATEST)
    if when == "latest":
        return ends
    found = admin.offsets(source.partitions, milliseconds_of(when))
    return ends | {partition: offset for partition, offset in found.items() if offset >= 0}


def _place_in(ledger: Ledger, origin: str, source: Topic) -> Offsets:
    name = source.partitions[0].topic
    if ledger.topic_ids.get(name) != source.id:
        raise HistoryError(
            f'{origin} has no place in "{name}": it read another topic, or this one was made '
            "again; give --start-at earliest, latest or a time"
        )
    return {partition: ledger.next_offset(partition) for partition in source.partitions}


def _place_of_group(client: Client, admin: Admin, group: str, source: Topic) -> Offsets:
    with closing(client.consumer(group)) as consumer:
        committed = consumer.committed(source.partitions)
    if len(committed) < len(source.partitions) and admin.describe(model_topic_of(group)):
        # Group offsets expire, and a partition that never moved has none. The model has them all.
        return _place_in(current_model(client, group)[1], f'group "{group}"', source)
    if not committed:
        raise HistoryError(
            f'group "{group}" has no offsets in "{source.partitions[0].topic}"; '
            "check the name, or give --start-at a time"
        )
    return admin.offsets(source.partitions, EARLIEST) | committed
