"""The steps of `run` before any job starts, for tests that look at one of them."""

from seedwise.planning.make_jobs import find_needs, make_jobs
from seedwise.planning.plan import Planner, condition_for
from seedwise.planning.resolver import Resolver
from seedwise.spec.load import read_study
from seedwise.store.folder import Folder


def resolver_for(study, out="nowhere"):
    return Resolver(read_study(study), Folder(out))


def planned_condition(study, model, train=None):
    return condition_for(resolver_for(study), model, train)


def planned_jobs(study, out):
    resolver = resolver_for(study, out)
    return make_jobs(resolver, list(find_needs(resolver, Planner(resolver).plan()).values()))
