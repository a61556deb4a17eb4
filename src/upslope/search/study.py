"""Starting a search in its folder, or taking up the one that is there."""

from __future__ import annotations

import contextlib
import logging
import textwrap
from dataclasses import replace
from pathlib import Path

from upslope.console import log_to_stderr
from upslope.envs import lookup
from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import RunError, UsageError
from upslope.evaluation import against, certificate
from upslope.evaluation.controllers import load_controller
from upslope.evaluation.scoring import Evaluation, play_any
from upslope.formatting import format_duration
from upslope.kernels import keys
from upslope.policy.networks.models import copied
from upslope.policy.policy import Policy, core_of, load
from upslope.search import progress as messages
from upslope.search.journal import Journal, SearchState
from upslope.search.plan import Plan
from upslope.search.results import Study
from upslope.search.runner import Runner, StoppedError, standing
from upslope.search.stages import Search
from upslope.settings.search import BEST_CONFIG
from upslope.storage import run_folder
from upslope.training import identity, signals
from upslope.workers.job_pool import start_pool

log = logging.getLogger("upslope")

_COMPARED_EPISODES = 100
_NO_BETTER = " Extending the search found no better policy."


def execute(plan: Plan, out: Path | None, progress: bool) -> Study:
    with signals.watched(), log_to_stderr() if progress else contextlib.nullcontext(), contextlib.ExitStack() as stack:
        folder = run_folder.RunFolder(out, stack) if out else None
        journal = _open(plan, folder)
        bounds = [plan.options.most_trials, plan.options.tune_seconds]
        before = journal.standing
        winner = None if journal.asks_for_more(plan.options) else before.winner
        if out and winner and (out / run_folder.POLICY).exists() and (out / BEST_CONFIG).exists():
            policy = _saved_policy(plan, out)
            return _report(plan, journal, folder, policy, "This search has finished. More trials or time extend it.")

        pool = start_pool(stack, plan.preset.options, "worker_timeout" in plan.preset.given)
        messages.announce(plan, pool, len(journal.results))
        journal.begin(plan.about(), plan.ranges)
        if folder:
            identity.write(folder, plan.identities)
        if before.bounds != bounds and not winner:
            journal.stand(SearchState(bounds, earlier=before if before.winner else before.earlier))
        with signals.deferred() as received:
            search = Search(runner := Runner(plan, journal, pool, received))
            try:
                with messages.Progress(search) if progress else contextlib.nullcontext(runner.watch) as runner.watch:
                    policy = _conclude(plan, search, folder)
            except StoppedError:
                return _report_stop(plan, search, out, received[0])
        trials = len(search.results("trial"))
        counts = f"{trials} trials and {len(search.results()) - trials} more runs"
        return _report(plan, journal, folder, policy, f"Finished {counts} in {format_duration(journal.seconds)}")


def is_unfinished(plan: Plan, path: Path) -> bool:
    """Whether this search was begun in a folder, and can be taken up there."""
    with contextlib.suppress(UsageError), contextlib.ExitStack() as stack:
        journal = Journal(path)
        if journal.about == plan.about() and not journal.standing.winner:
            identity.check_unedited(path, plan.identities, plan.preset.options)
            run_folder.RunFolder(path, stack).claim()
            return True
    return False


def _saved_policy(plan: Plan, out: Path) -> Policy:
    return load(out / run_folder.POLICY, copied(lookup.resolved(plan.preset.options.model)))


def _open(plan: Plan, folder: run_folder.RunFolder | None) -> Journal:
    if not folder:
        return Journal(None)
    folder.claim()
    journal = Journal(folder.path)
    journal.check_folder()
    if journal.about:
        if other := plan.continue_from(journal.about, journal.ranges, journal.format):
            raise UsageError(f"{folder.path} holds another search: {other}. Choose another folder.")
        identity.check_unedited(folder.path, plan.identities, plan.preset.options)
    return journal


def _conclude(plan: Plan, search: Search, folder: run_folder.RunFolder | None) -> Policy:
    """Run what is left of the three stages, and save the winner."""
    runner, journal, challenged = search.runner, search.runner.journal, search.run()
    verdict, trial = search.verdict, search.winning_trial()
    winner = max((result for result in search.results() if result.trial == trial), key=standing)
    conclusion = messages.only_one_within(trial, verdict) or messages.conclusion(verdict, challenged)
    earlier = journal.standing.earlier
    if earlier and earlier.winner and earlier.winner.rank >= winner.rank:  # all runs play the same episodes
        winner, verdict, conclusion = earlier.winner, earlier.verdict, earlier.conclusion
        conclusion += "" if conclusion.endswith(_NO_BETTER) else _NO_BETTER
        if folder and all((folder.path / name).exists() for name in (run_folder.POLICY, BEST_CONFIG)):
            journal.stand(
                earlier._replace(
                    bounds=journal.standing.bounds, trials=len(search.orders_of("trial")), conclusion=conclusion
                )
            )
            return _saved_policy(plan, folder.path)
    if winner.failure or not (policy := runner.policy(winner)):
        raise RunError(f"the preset gave no policy, since {winner.failure or 'it failed'}, and no trial replaced it")

    config = plan.config(winner.trial, winner.values).with_options(seed=winner.seed)
    policy.origin = replace(plan.preset.origin(), steps=policy.origin.steps, **policy.origin.labels())
    if folder:
        for name in (run_folder.POLICY, BEST_CONFIG):
            if earlier and winner != earlier.winner and (folder.path / name).exists():
                log.info("  kept     %s, from before this extension", folder.keep(name, earlier.trials or 0))
        folder.save(policy, run_folder.POLICY)
        folder.write(BEST_CONFIG, config.to_toml().encode())
    journal.stand(SearchState(journal.standing.bounds, len(search.orders_of("trial")), winner, verdict, conclusion))
    return Policy(policy)


def _report(plan: Plan, journal: Journal, folder: run_folder.RunFolder | None, policy: Policy, headline: str) -> Study:
    out = folder.path if folder else None
    _, _, winner, verdict, conclusion, _ = journal.standing
    assert winner
    settings, trials = plan.config(winner.trial, winner.values).settings, journal.trials()
    rows = {"settings": messages.changes(plan, winner)}
    if verdict and not verdict.gain and verdict.mean_return > verdict.preset_return:
        rows["unproven"] = messages.changes(plan, trials[verdict.trial])
    log.info(messages.summary(headline, conclusion, **rows, saved=out))
    runs, evaluation = len(journal.results), _evaluation(plan, policy)
    if plan.preset.options.require:
        certificate.record_in(core := core_of(policy), evaluation)
        if folder:
            folder.save(core, run_folder.POLICY)
    return Study(settings, policy, verdict, trials, runs, journal.seconds, "finished", out, evaluation)


def _evaluation(plan: Plan, policy: Policy) -> Evaluation | None:
    """Against the requirements and the rule, on episodes that no run was scored on."""
    config, options = plan.preset, plan.preset.options
    if options.against is None and not options.require:
        return None
    with contextlib.closing(Task(*options.for_evaluation(config.env), config.settings.max_episode_steps)) as task:
        key, who = keys.fold(options.seed, keys.EVALUATION), load_controller(policy)
        if options.require:
            result, key = certificate.certify(who, task, options.seed)
            log.info(messages.certificate(result))
        else:
            with quietly(), contextlib.closing(task.open_real(1)) as envs:
                result = play_any(who, envs, task, key, options.eval_episodes or _COMPARED_EPISODES)
        if options.against is not None:
            result = against.Rival(load_controller(options.against), task).beside(result, key)
            log.info(textwrap.fill(against.verdict(result), 100, break_on_hyphens=False))
    return result


def _report_stop(plan: Plan, search: Search, out: Path | None, reason: str) -> Study:
    trials, journal = search.results("trial"), search.runner.journal
    best = max(trials, key=standing, default=None)
    text = f"The best so far is {messages.name(best.trial)}, with {messages.score(best)}. " if best else ""
    text += "The same command goes on from here." if out else "With out=, a search can be taken up again."
    log.info(messages.summary(f"{reason.capitalize()} after {len(trials)} trials", text, saved=out))
    policy, runs = search.runner.kept(0), len(journal.results)
    return Study(
        plan.preset.settings,
        Policy(policy) if policy else None,
        None,
        trials,
        runs,
        journal.seconds,
        reason,
        out,
    )
