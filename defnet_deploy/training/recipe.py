"""A recipe holds all that shapes a training run. The defaults suit a CPU."""

from typing import Annotated, Literal

from msgspec import Meta, field

from defnet_deploy.model.kinds import ARTERIES, KINDS, LANDMARKS, VESSELS, Kind, KindName
from defnet_deploy.settings import Architecture, Count, Preprocessing, Settings, Share

Amount = Annotated[float, Meta(ge=0, le=1000)]
LESION_SHARE = 0.2
# The changes that need a vessel model's colours, each with the other kinds that take it.
_IN_COLOUR: dict[str, tuple[Kind, ...]] = {
    "grey": (ARTERIES, LANDMARKS),
    **dict.fromkeys(("pale_arteries", "paired_vessels"), (ARTERIES,)),
    **dict.fromkeys(("haze", "sharpening", "flames"), ()),
}


class Schedule(Settings, frozen=True):
    steps: Count = 10_000
    batch_size: Count = 8
    patch: Count = 96
    optimiser: Literal["soap", "adamw"] = "soap"
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.01
    weight_decay: Amount = 0.02
    warmup: Share = 0.03
    """The share of the schedule over which the learning rate rises; a cosine decay follows."""
    averaging: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """Decay of a running average of the weights, which is then validated and kept. 0 is off."""
    bfloat16: bool = False
    """On a CPU, compute in bfloat16. That is quicker where it has AVX-512 BF16 or AMX, and far slower elsewhere."""


class Loss(Settings, frozen=True):
    """Weights of the terms that are added to binary cross-entropy."""

    dice: Amount = 0.5
    skeleton: Amount = 0.0
    """Recall along centre lines, which counts a capillary like a vein (Kirchhoff et al., 2024)."""


class Augmentation(Settings, frozen=True):
    """Flips and quarter turns are always on. The shares say how many patches get each change."""

    scale: Annotated[float, Meta(ge=1, le=4)] = 1.2
    """Patches are zoomed in or out by up to this factor."""
    field: Annotated[float, Meta(ge=0.25, le=1)] = 1.0
    """The narrowest field to imitate, as a share of the photos' own."""
    rotation: Share = 0.5
    exposure: Share = 0.5
    blur: Share = 0.0
    noise: Share = 0.0
    compression: Share = 0.0
    blotches: Share = 0.0
    grey: Share = 0.0
    """For anatomy, and for vessels in colour."""
    haze: Share = 0.0
    """For vessels in colour, like the next two: a veil washes the photo out."""
    sharpening: Share = 0.0
    flames: Share = 0.0
    """Flame haemorrhages are drawn."""
    pale_arteries: Share = 0.0
    """For arteries, and for vessels in colour: the wide arteries fade, and gain a reflex."""
    paired_vessels: Share = 0.0
    """Likewise: a pale artery is drawn beside each wide vein."""
    disguise: Share = 0.0
    """For arteries: in places the vessels lose or change their contrast, so that only their course tells them."""
    atrophy: Share = 0.0
    """For landmarks, like the next four: a pale or mottled patch lies beside the disc."""
    dim_disc: Share = 0.0
    """The disc is dull or reddish, perhaps around a bright cup."""
    rim: Share = 0.0
    """The disc lies at the field's rim, which may cut it."""
    shadows: Share = 0.0
    """A shadow or glare covers a part of the field."""
    defocus: Share = 0.0
    """A part of the field, or all of it, is so blurred that vessels are lost."""
    lesions: Share | None = None
    """Real ones, from the photos that `--lesions` names. With those, `LESION_SHARE` by default."""

    @property
    def needs_classes(self) -> bool:
        """These changes treat arteries and veins differently."""
        return any((self.pale_arteries, self.paired_vessels))

    @property
    def needs_retakes(self) -> bool:
        """These changes are drawn on a whole photo, before a patch is cut."""
        return any((self.atrophy, self.dim_disc, self.rim, self.shadows, self.defocus))


class Data(Settings, frozen=True):
    balance: bool = True
    """Draw from each set equally often, whatever its size."""
    weights: dict[str, Annotated[float, Meta(gt=0, le=1000)]] = field(default_factory=dict)
    """Draw from the sets named here this many times as often."""
    validation_share: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    validation_photos: tuple[str, ...] = ()
    """Hold out exactly these photos (and their subjects' others), instead of a seeded share of each set."""
    validations: Count = 8


class Recipe(Settings, frozen=True):
    learn: KindName = "vessels"
    seed: Annotated[int, Meta(ge=0)] = 0
    architecture: Architecture = Architecture()
    preprocessing: Preprocessing = Preprocessing()
    schedule: Schedule = Schedule()
    loss: Loss = Loss()
    augmentation: Augmentation = Augmentation()
    data: Data = Data()

    @property
    def kind(self) -> Kind:
        return KINDS[self.learn]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.kind.inputs_with(self.preprocessing)

    def __post_init__(self) -> None:
        changes, is_colour = self.augmentation, self.preprocessing.is_colour
        if self.kind != VESSELS and is_colour:
            raise ValueError("`preprocessing.channel` is for vessels only")
        for name, others in _IN_COLOUR.items():
            if getattr(changes, name) and not is_colour and self.kind not in others:
                also = "".join(f", and for {kind.name}" for kind in others)
                raise ValueError(f'`augmentation.{name}` is for vessels with `preprocessing.channel = "colour"`{also}')
        if self.kind != VESSELS and (self.loss.skeleton or changes.lesions or self.preprocessing.diameter == "native"):
            raise ValueError("`loss.skeleton`, `augmentation.lesions` and a native diameter are for vessels only")
        if self.kind != LANDMARKS and changes.needs_retakes:
            raise ValueError("`augmentation.atrophy`, `dim_disc`, `rim`, `shadows` and `defocus` are for landmarks")
        alignment = self.architecture.alignment
        if self.schedule.patch % alignment or self.schedule.patch < 2 * alignment:
            raise ValueError(f"`schedule.patch` must be a multiple of {alignment}, and at least {2 * alignment}")
