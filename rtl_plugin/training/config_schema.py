"""The schema of a training config: the keys and defaults of torchreid's `default_config.py`, and the added keys.

Keys that torchreid does not have are described in the docstring of their section.
"""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..core.configs import parse_yaml
from ..core.errors import format_suggestion
from ..core.images import IMAGENET_MEAN, IMAGENET_STD

Fraction = Annotated[float, Field(ge=0, lt=1)]
ImageSide = Annotated[int, Field(ge=16, le=2048)]

TORCHREID_TRANSFORMS = ("random_flip", "random_crop", "random_patch", "color_jitter", "random_erase")
PLUGIN_TRANSFORMS = ("box_jitter", "new_people", "background", "occlusion", "new_camera", "lighting", "low_resolution")
_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def normalize_value(value: Any, annotation: Any) -> Any:
    """Rewrite the spellings of `value` that pydantic does not accept for the type `annotation`.

    A list may be text in brackets or parentheses, a single element, or None. A `Literal` choice is case-insensitive.
    A boolean word takes precedence over a path in `bool | str`.
    """
    if (get_origin(annotation) or annotation) in (list, tuple):
        if isinstance(value, str) and value.startswith("(") and value.endswith(")"):
            value = f"[{value[1:-1]}]"
        if isinstance(value, str) and value.startswith("["):
            return parse_yaml(value, repr(value), as_text=True)
        if not isinstance(value, list | tuple):
            return [] if value is None else [value]
    if isinstance(value, str) and get_origin(annotation) is Literal:
        return {choice.lower(): choice for choice in get_args(annotation)}.get(value.lower(), value)
    if isinstance(value, str) and annotation == bool | str:
        return _BOOLEAN_WORDS.get(value.lower(), value)
    return value


class ConfigSection(BaseModel):
    """Base of the config sections. It rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_field(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if value is None and (isinstance(field.default, ConfigSection) or field.default == ""):
            return field.default
        return normalize_value(value, field.annotation)


class ModelSection(ConfigSection):
    """The `model` section.

    Attributes:
        pretrained: Whether the base starts from ImageNet weights, or the path of a file that holds them.
        tap: The layer whose output is evaluated and recorded as the embedding. Empty selects the last one.
        units: False removes the residual units, which gives the fine-tuning baseline.
    """

    name: str = "resnet50"
    pretrained: bool | str = True
    load_weights: str = ""
    resume: str = ""
    tap: str = ""
    units: bool = True


class DataSection(ConfigSection):
    """The `data` section.

    Attributes:
        sources: The training datasets. The default differs from torchreid's, which downloads Market-1501.
        targets: The test datasets. Empty selects the sources.
        validation_fraction: The fraction of the training identities that is held out to select `model-best`.
    """

    type: Literal["image"] = "image"
    root: str = "reid-data"
    sources: list[str] = Field(default=["mot_crops"], min_length=1)
    targets: list[str] = []
    workers: NonNegativeInt = 4
    split_id: NonNegativeInt = 0
    height: ImageSide = 256
    width: ImageSide = 128
    combineall: bool = False
    transforms: list[str] = ["random_flip"]
    k_tfm: Annotated[int, Field(ge=1, le=1)] = 1
    norm_mean: tuple[float, float, float] = IMAGENET_MEAN
    norm_std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_STD
    save_dir: str = "log"
    load_train_targets: bool = False
    validation_fraction: Fraction = 0.0

    @field_validator("transforms")
    @classmethod
    def _check_transform_names(cls, names: list[str]) -> list[str]:
        known_names = TORCHREID_TRANSFORMS + PLUGIN_TRANSFORMS
        for name in names:
            if name.lower() not in known_names:
                raise ValueError(f"no transform {name!r}: {format_suggestion(name, known_names)}")
        return [name.lower() for name in names]


class Market1501Section(ConfigSection):
    use_500k_distractors: bool = False


class Cuhk03Section(ConfigSection):
    labeled_images: bool = False
    classic_split: bool = False
    use_metric_cuhk03: bool = False


class SamplerSection(ConfigSection):
    """The `sampler` section.

    Attributes:
        same_scene: The number of consecutive identities that the identity sampler draws from one camera.
    """

    train_sampler: Literal[
        "RandomSampler", "RandomIdentitySampler", "SequentialSampler", "RandomDomainSampler", "RandomDatasetSampler"
    ] = "RandomSampler"
    train_sampler_t: str = "RandomSampler"
    num_instances: PositiveInt = 4
    num_cams: PositiveInt = 1
    num_datasets: PositiveInt = 1
    same_scene: PositiveInt = 1


class VideoSection(ConfigSection):
    seq_len: PositiveInt = 15
    sample_method: str = "evenly"
    pooling_method: str = "avg"


class TrainSection(ConfigSection):
    """The `train` section.

    Attributes:
        steps_per_epoch: Batches per epoch. 0 selects the number of full batches in the training set.
        save_freq: Epochs between numbered checkpoints, in addition to the one of each evaluation. 0 disables them.
        precision: The autocast data type. "auto" selects bf16 on hardware that computes it natively.
    """

    optim: Literal["adam", "adamw", "amsgrad", "sgd", "rmsprop", "radam"] = "adam"
    lr: PositiveFloat = 0.0003
    weight_decay: NonNegativeFloat = 5e-4
    max_epoch: PositiveInt = 60
    start_epoch: NonNegativeInt = 0
    batch_size: Annotated[int, Field(ge=2)] = 32
    fixbase_epoch: NonNegativeInt = 0
    open_layers: list[str] = ["classifier"]
    staged_lr: bool = False
    new_layers: list[str] = ["classifier"]
    base_lr_mult: NonNegativeFloat = 0.1
    lr_scheduler: Literal["single_step", "multi_step", "cosine"] = "single_step"
    stepsize: list[PositiveInt] = Field(default=[20], min_length=1)
    gamma: PositiveFloat = 0.1
    print_freq: PositiveInt = 20
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    steps_per_epoch: NonNegativeInt = 0
    save_freq: NonNegativeInt = 0
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class SgdSection(ConfigSection):
    momentum: Fraction = 0.9
    dampening: Fraction = 0.0
    nesterov: bool = False


class RmspropSection(ConfigSection):
    alpha: Fraction = 0.99


class AdamSection(ConfigSection):
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999


class SoftmaxSection(ConfigSection):
    label_smooth: bool = True


class TripletSection(ConfigSection):
    margin: NonNegativeFloat = 0.3
    weight_t: NonNegativeFloat = 1.0
    weight_x: NonNegativeFloat = 0.0


class ContrastiveSection(ConfigSection):
    """The `loss.contrastive` section.

    Attributes:
        margin: The distance between unit vectors beyond which a negative pair has no loss.
        weight_c: The weight of the contrastive loss.
        weight_x: The weight of the identity loss.
        weight_n: The weight of the InfoNCE loss.
        temperature: The softmax temperature of the InfoNCE loss.
    """

    margin: PositiveFloat = 1.0
    weight_c: NonNegativeFloat = 1.0
    weight_x: NonNegativeFloat = 0.0
    weight_n: NonNegativeFloat = 0.0
    temperature: PositiveFloat = 0.1

    @model_validator(mode="after")
    def _check_weights(self) -> ContrastiveSection:
        if not (self.weight_c or self.weight_x or self.weight_n):
            raise ValueError("weight_c, weight_x and weight_n are all 0")
        return self


class LossSection(ConfigSection):
    name: Literal["softmax", "triplet", "contrastive"] = "softmax"
    softmax: SoftmaxSection = SoftmaxSection()
    triplet: TripletSection = TripletSection()
    contrastive: ContrastiveSection = ContrastiveSection()


class RtlSection(ConfigSection):
    """The `rtl` section, which schedules the four stages: head; units; head and units; all weights.

    Attributes:
        staged: False trains all weights from the first epoch, on torchreid's schedule.
        epochs: The epoch count of each stage. Empty divides `train.max_epoch` in the ratio 1:1:2:2.
        lr: The learning rate of each stage. Empty selects `train.lr`, and a tenth of it in stage 4.
        cosine: Whether each stage has a linear warm-up and a cosine decay.
    """

    staged: bool = True
    epochs: list[NonNegativeInt] = []
    lr: list[PositiveFloat] = []
    cosine: bool = False

    @field_validator("epochs", "lr")
    @classmethod
    def _check_stage_count(cls, values: list) -> list:
        if values and (len(values) != 4 or not any(values)):
            raise ValueError("expected four values, one for each stage, and not all 0")
        return values


class EvaluationSection(ConfigSection):
    """The `test` section."""

    batch_size: PositiveInt = 100
    dist_metric: Literal["euclidean", "cosine"] = "euclidean"
    normalize_feature: bool = False
    ranks: list[PositiveInt] = [1, 5, 10, 20]
    evaluate: bool = False
    eval_freq: int = -1
    start_eval: NonNegativeInt = 0
    rerank: bool = False
    visrank: bool = False
    visrank_topk: PositiveInt = 10


class TrainingConfig(ConfigSection):
    """A complete training config. Each attribute but `use_gpu` is one section of the YAML file."""

    use_gpu: bool = True
    model: ModelSection = ModelSection()
    data: DataSection = DataSection()
    market1501: Market1501Section = Market1501Section()
    cuhk03: Cuhk03Section = Cuhk03Section()
    sampler: SamplerSection = SamplerSection()
    video: VideoSection = VideoSection()
    train: TrainSection = TrainSection()
    sgd: SgdSection = SgdSection()
    rmsprop: RmspropSection = RmspropSection()
    adam: AdamSection = AdamSection()
    loss: LossSection = LossSection()
    rtl: RtlSection = RtlSection()
    test: EvaluationSection = EvaluationSection()
