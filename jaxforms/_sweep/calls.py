"""The call of `solve` that one member of a sweep stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jaxforms._march.job import Job, make_job
from jaxforms._march.options import Options
from jaxforms._march.plan import make_plan
from jaxforms._problem.paths import assign, field_of
from jaxforms._problem.problem import Problem, system_of
from jaxforms.forms import Form, Uniform

_SEEDED_START = Uniform(-0.5, 0.5)


@dataclass(frozen=True)
class Call:
    """Each `with_` method puts in the value of one axis. Nothing is checked before `build`."""

    problem: Problem
    options: Mapping[str, Any]
    changes: Mapping[str, Any] = field(default_factory=dict)  # of the problem, by field

    def with_field(self, path: str, value: Any) -> Call:
        name = field_of(path)
        content = assign(self.changes.get(name, getattr(self.problem, name)), path, value)
        return replace(self, changes={**self.changes, name: content})

    def with_option(self, name: str, value: Any) -> Call:
        return replace(self, options={**self.options, name: value})

    def with_form(self, name: str, value: Any) -> Call:
        form = self._checked("form") or Form()
        return self.with_option("form", replace(form, **{name: value}))

    def with_trainer(self, name: str, value: Any) -> Call:
        trainer = self._checked("trainer")
        if not hasattr(trainer, name):
            raise ValueError(
                f"the axis {name!r} needs a trainer that has one, such as Adam(epochs)"
            )
        return self.with_option("trainer", replace(trainer, **{name: value}))

    def with_seed(self, name: str, value: Any) -> Call:
        init = self.options.get("init") or _SEEDED_START
        if not isinstance(init, Uniform):
            raise ValueError(f"the axis {name!r} needs init=Uniform(low, high), got {init!r}")
        return self.with_option("init", replace(init, seed=value))

    def _checked(self, option: str) -> Any:
        given = {option: self.options.get(option)}
        return getattr(Options.of(given, system_of(self.problem)), option)

    def changed_problem(self) -> Problem:
        return self.problem.replace(**self.changes) if self.changes else self.problem

    def build(self) -> tuple[Problem, Job]:
        """The member's problem and job, through the same checks as its own solve."""
        problem = self.changed_problem()
        system = system_of(problem)
        options = Options.of(self.options, system)
        plan = make_plan(system, options)
        return problem, make_job(system, plan, options.limits, is_traced=False)
