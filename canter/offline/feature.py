"""`--dataset`: the model learns from recorded episodes, and steps no env."""

from canter.algos.registry import algos_where, find_algo
from canter.common.errors import CanterError, SettingError
from canter.common.text import counted
from canter.config.features import Feature, require_settings
from canter.config.spec import RunSpec
from canter.datasets.checks import DatasetCheck
from canter.datasets.dataset import HOW_TO_ORDER, OUT_OF_ORDER, is_out_of_order, load_dataset
from canter.datasets.sources import with_dataset
from canter.offline.experience import DatasetExperience
from canter.offline.marwil import BC, MARWIL
from canter.runs.record import Record
from canter.training.context import RunContext
from canter.training.hooks import TrainingHooks


class OfflineFeature(Feature, TrainingHooks):
    def load(self, spec: RunSpec, source: RunSpec | None) -> RunSpec:
        return with_dataset(spec) if spec.dataset else spec

    def prepare(self, spec: RunSpec) -> RunSpec:
        algo = find_algo(spec.algo)
        if spec.dataset:
            if not algo.offline:
                names = algos_where(lambda each: each.offline).replace(", ", " or ")
                advice = f"Train {names} on it, then use --init-from."
                raise SettingError("dataset", f"{spec.algo} takes no dataset. {advice}")
            spec = require_settings(spec, "learning from a dataset steps no env", n_envs=1)
            return spec.model_copy(update={"vec_env": "dummy"})
        learns_online = not issubclass(algo.model_class, BC)
        if algo.offline and not (learns_online and (spec.init_from or spec.trained_agent)):
            otherwise = ", or --init-from to go on from an agent's own episodes" if learns_online else ""
            raise CanterError(f"{spec.algo} needs --dataset{otherwise}. `canter record` makes a dataset.")
        if spec.actions_normalized:
            raise SettingError("actions_normalized", "actions_normalized describes a dataset, and none is given.")
        return spec

    def before_envs(self, context: RunContext) -> None:
        if context.spec.dataset and context.recording:
            raise CanterError("--record has nothing to record, since learning from a dataset steps no env.")

    def attach(self, context: RunContext) -> None:
        spec, model, env = context.spec, context.model, context.eval_envs[0]
        assert isinstance(model, MARWIL)
        assert model.env is not None

        def note_held_out_loss(record: Record) -> None:
            record.held_out_loss = model.log_held_out_loss()

        context.after_evaluation.append(note_held_out_loss)
        if not spec.dataset:
            return
        notes: list[str] = []
        dataset = load_dataset(check := DatasetCheck.of(spec, env, notes.append, context.keeps_policy))
        if model.beta and is_out_of_order(dataset, check) and not context.is_resumed:
            raise SettingError("dataset", f"{OUT_OF_ORDER}, so marwil cannot know their returns. {HOW_TO_ORDER}")
        model.experience = experience = DatasetExperience(
            dataset, env.observation_space, model.env, model.gamma, model.validation_split, spec.seeds.train
        )
        held_out = counted(experience.held_out_episodes, "episode")
        context.notes += [f"Dataset: {dataset}. Held out: {held_out}. A step is one update.", *notes]
