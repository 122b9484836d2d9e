"""The engine's rules in plain Python, by sets and scans. It shares no code with the kernels.

It draws the same random numbers in the same order, so it must agree with them on every output.
"""

import math
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np


class Dice:
    def __init__(self, seed):
        self.state = int(np.random.SeedSequence(seed).generate_state(1)[0]) % (2**31 - 2) + 1

    def below(self, bound):
        self.state = self.state * 48_271 % (2**31 - 1)
        return self.state * bound // 2**31

    def sample(self, items, wanted):
        chosen = []
        for place, item in enumerate(items):
            left = len(items) - place
            if wanted - len(chosen) >= left or self.below(left) < wanted - len(chosen):
                chosen.append(item)
        return chosen


@dataclass(eq=False)
class Segment:
    column: int
    cell: int
    synapses: dict  # source -> permanence

    def overlap(self, cells):
        return len(self.synapses.keys() & cells)

    def change(self, cells, if_active, if_silent):
        """Returns whether a synapse was lost."""
        changed = {
            s: min(100, p + (if_active if s in cells else if_silent)) for s, p in self.synapses.items()
        }
        self.synapses = {source: permanence for source, permanence in changed.items() if permanence >= 50}
        return len(self.synapses) < len(changed)


@dataclass(eq=False)
class Bundle:
    slots: list = field(default_factory=list)  # (source, when the bundle began to listen to it)
    segments: list = field(default_factory=list)
    depth: int = 0
    hits: int = 0
    streak: int = 0
    join: bool = False
    recent: bool = True

    def credit(self):
        self.hits, self.recent = min(1_000, self.hits + 1), True


class Store:
    """Bundles in numbered places, which matter only to the order of recycling."""

    def __init__(self, most_bundles, most_segments):
        self.places, self.vacant, self.hand = [], [], 0
        self.most_bundles, self.most_segments = most_bundles, most_segments
        self.recycled = 0

    @property
    def bundles(self):
        return [bundle for bundle in self.places if bundle]

    @property
    def segments(self):
        return [segment for bundle in self.bundles for segment in bundle.segments]

    def listening(self, cells):
        """In the order that breaks ties: each cell's latest listener, then its second latest, and so on."""
        listeners = {cell: [] for cell in cells}
        for bundle in self.bundles:
            for cell, since in bundle.slots:
                if cell in listeners:
                    listeners[cell].append((since, bundle))
        chains = [sorted(chain, key=lambda listener: -listener[0]) for chain in listeners.values()]
        return list(
            dict.fromkeys(listener[1] for turn in zip_longest(*chains) for listener in turn if listener)
        )

    def remove(self, bundle):
        self.vacant.append(self.places.index(bundle))
        self.places[self.vacant[-1]] = None

    def add(self, segments):
        while len(self.bundles) >= self.most_bundles or len(self.segments) + segments > self.most_segments:
            self.hand = self.hand % len(self.places) + 1
            if bundle := self.places[self.hand - 1]:
                if sum(other.hits < 2 for other in self.bundles) > len(self.bundles) / 4:
                    spare = bundle.hits < 2
                else:
                    spare, bundle.recent = not bundle.recent, False
                if spare:
                    self.remove(bundle)
                    self.recycled += 1
        bundle = Bundle()
        if self.vacant:
            self.places[self.vacant.pop()] = bundle
        else:
            self.places.append(bundle)
        return bundle


def need(synapses):
    return min(synapses, max(4, math.ceil(synapses / 2)))


class Memory:
    """The default prediction cells. A cell is (column, cell), or ("context", index)."""

    def __init__(self, seed, store, cells=8):
        self.dice, self.store, self.cells = Dice(seed), store, cells
        self.active, self.winners, self.lead = [], [], None
        self.confusion, self.clock = 0.0, 0
        self.borrowed = self.merges = 0

    def firing(self, cells):
        for bundle in self.store.listening(cells):
            if fired := [s for s in bundle.segments if s.overlap(cells) >= need(len(s.synapses))]:
                yield bundle, fired

    def predict(self, context):
        hits = {}
        for bundle, fired in self.firing(self.active + [("context", index) for index in context]):
            for segment in fired:
                hits[segment.column] = max(bundle.hits, hits.get(segment.column, 0))
        return hits

    def step(self, frame, context=(), learn=True):
        """Returns the unpredicted columns, and how many were missing."""
        self.clock += 1
        context = [("context", index) for index in context]
        cells, parent = self.active + context, self.lead
        claims, missing, rights, confident = {}, set(), {}, False
        for bundle, fired in list(self.firing(cells)):
            right = [segment for segment in fired if segment.column in frame]
            for segment in right:
                claims.setdefault(segment.column, []).append((bundle.hits, segment.cell))
            rights[bundle] = len(right)
            confident |= bundle.hits >= 2
            if bundle.streak == 12:
                missing |= {segment.column for segment in fired} - set(frame)
            if learn:
                self.reinforce(bundle, fired, right, cells)
        self.lead = max(rights, key=rights.get) if any(rights.values()) else None
        missed = [column for column in frame if column not in claims]

        familiar, joins, depth = set(), {}, parent.depth if parent else 0
        if missed and len(missed) >= len(frame) / 2 and parent and self.cells > 1:
            burst = [(column, cell) for column, _ in self.winners for cell in range(self.cells)]
            for bundle, fired in list(self.firing(burst + context)):
                recalled = [segment for segment in fired if segment.column in missed]
                if learn and recalled and bundle.hits == bundle.depth == 0:
                    self.store.remove(bundle)
                for segment in recalled:
                    familiar.add(segment.column)
                    if bundle.join and depth >= 4:
                        joins.setdefault(segment.column, []).append((bundle.hits, segment.cell))
        self.merges += bool(joins)
        parting = familiar and len(familiar) >= len(missed) / 2 and not joins
        if learn and parting and depth == 0:
            parent.join = True
        self.borrowed = 2 if parting else max(0, self.borrowed - 1)

        known = claims | joins
        winners = {
            column: max(known[column], key=lambda claim: claim[0])[1]
            if column in known
            else self.least_used(column)
            for column in frame
        }
        if learn and missed and self.winners + context:
            bundle = self.store.add(len(missed))
            sources = self.dice.sample(self.winners + context, 20)
            bundle.slots = [(source, self.clock) for source in sources]
            bundle.segments = [Segment(c, winners[c], dict.fromkeys(sources, 55)) for c in reversed(missed)]
            bundle.depth = min(4, depth + 1) if parting else 0
        if self.lead not in self.store.bundles:
            self.lead = None

        self.winners = list(winners.items())
        self.active = [
            (column, cell)
            for column in frame
            for cell in (
                sorted({cell for _, cell in claims[column]}) if column in claims else range(self.cells)
            )
        ]
        errors = [column for column in missed if confident or column not in familiar]
        if frame:
            self.confusion += (len(errors) / len(frame) - self.confusion) / 16
        return errors, len(missing)

    def reinforce(self, bundle, fired, right, cells):
        penalty = 0 if self.confusion > 0.5 and bundle.hits >= 2 else 3
        for segment in fired:
            if self.borrowed and segment in right:
                continue
            pruned = segment.change(cells, 10, -1) if segment in right else segment.change(cells, -penalty, 0)
            if pruned and len(segment.synapses) < 3:
                bundle.segments.remove(segment)
        bundle.streak = min(12, bundle.streak + 1) if len(right) > len(fired) / 2 else 0
        if not bundle.segments:
            self.store.remove(bundle)
        elif not self.borrowed and len(right) >= len(fired) / 2:
            bundle.credit()

    def least_used(self, column):
        owners = [segment.cell for segment in self.store.segments if segment.column == column]
        first = self.dice.below(self.cells)
        return min(((first + turn) % self.cells for turn in range(self.cells)), key=owners.count)


def motifs(presentations):
    """The (earlier columns, later columns) that most presentations share."""
    shown = [[[], *frames] if len(frames) == 1 else frames for frames in presentations]
    pairs = [[(set(frames[at - 1]), set(frames[at])) for at in range(1, len(frames))] for frames in shown]
    quorum, found = min(len(shown), max(3, math.ceil(len(shown) / 2))), []
    for step, (earlier, later) in (item for own in pairs for item in enumerate(own)):
        counterparts = []
        for others in pairs:
            claims = [
                (len(earlier & p) + 0.25) * len(later & c) / (4 + abs(at - step))
                for at, (p, c) in enumerate(others)
            ]
            if max(claims):
                counterparts.append(others[claims.index(max(claims))])
        p, c = (
            {
                bit
                for pair in counterparts
                for bit in pair[side]
                if sum(bit in o[side] for o in counterparts) >= quorum
            }
            for side in (0, 1)
        )
        if c and len(p) + len(c) >= min(4, len(earlier) + len(later)):
            found.append((p, c))
    return found


def attended(found, previous, frame):
    passed = set()
    for p, c in found:
        size = len(p) + len(c)
        if len(p & set(previous)) + len(c & set(frame)) >= min(size, max(4, size // 2 + 1)):
            passed |= c & set(frame)
    return sorted(passed)


class Paper:
    """The paper's section 3."""

    def __init__(self, seed, store, columns, prediction, attention):
        self.dice, self.store, self.prediction, self.attention = Dice(seed), store, prediction, attention
        self.attention_cells = [[] for _ in range(columns)]  # each a list of {axon: permanence}
        self.active, self.winners, self.axons, self.taught = [], [], [], False
        self.clock = 0

    def attend(self, frame):
        rule, firing = self.attention, set()
        for column, segments in enumerate(self.attention_cells):
            for synapses in segments:
                if sum(synapses.get(axon, 0) >= 50 for axon in self.axons) >= rule.activation:
                    firing.add(column)
                    for axon in synapses.keys() & self.axons if self.taught else ():
                        change = rule.increment if column in frame else -rule.decrement
                        synapses[axon] = min(100, synapses[axon] + change)
                        if synapses[axon] <= 0:
                            del synapses[axon]
            if self.taught and self.axons and column in frame and column not in firing:
                best = max(segments, key=lambda synapses: len(synapses.keys() & self.axons), default={})
                if len(best.keys() & self.axons) < rule.match:
                    segments.append(best := {})
                wanted = min(rule.new_synapses, rule.most_synapses - len(best))
                for axon in self.dice.sample([axon for axon in self.axons if axon not in best], wanted):
                    best[axon] = rule.initial
        return firing

    def step(self, frame, axons, teach, learn):
        """Returns the error cells, the attended ones and the unpredicted ones."""
        rule, firing = self.prediction, self.attend(frame)
        predicted, uninhibited, best = {}, set(), {}
        for bundle in self.store.listening(self.active):
            [segment] = bundle.segments
            column, overlap = segment.column, segment.overlap(self.active)
            threshold = min(rule.activation, len(segment.synapses))
            if (
                column in frame
                and overlap >= min(rule.match, threshold)
                and overlap > best.get(column, (0,))[0]
            ):
                best[column] = overlap, bundle
            if overlap < threshold:
                continue
            if column in frame:
                predicted.setdefault(column, set()).add(segment.cell)
                if {source for source, _ in segment.synapses.keys() & self.active} - firing:
                    uninhibited.add(column)
                if learn:
                    bundle.credit()
            change = rule.increment if column in frame else -rule.decrement
            if learn and segment.change(self.active, change, 0) and len(segment.synapses) < rule.activation:
                self.store.remove(bundle)
        winners = {c: best[c][1].segments[0].cell if c in best else self.dice.below(15) for c in frame}

        for column in frame if learn else ():
            if column in best and column not in predicted:
                self.add_synapses(best[column][1], rule.new_synapses - best[column][0])
        for column in frame if learn else ():
            if column not in best and any(source != column for source, _ in self.winners):
                bundle = self.store.add(1)
                bundle.segments = [Segment(column, winners[column], {})]
                self.add_synapses(bundle, rule.new_synapses)

        self.active = [
            (column, cell) for column in frame for cell in sorted(predicted.get(column, range(15)))
        ]
        self.winners, self.axons, self.taught = list(winners.items()), list(axons), teach
        passed = [c for c in frame if c in firing or (c in predicted and c not in uninhibited)]
        missed = [column for column in frame if column not in predicted]
        return sorted({*passed, *missed}), passed, missed

    def add_synapses(self, bundle, wanted):
        [segment] = bundle.segments
        self.clock += 1
        free = [cell for cell in self.winners if cell[0] != segment.column and cell not in segment.synapses]
        for cell in self.dice.sample(
            free, min(wanted, self.prediction.most_synapses - len(segment.synapses))
        ):
            # A pruned synapse keeps its slot, and its say in the order of ties, until the slot is taken.
            held = {max(old for old in bundle.slots if old[0] == source) for source in segment.synapses}
            slot = next((at for at, old in enumerate(bundle.slots) if old not in held), len(bundle.slots))
            bundle.slots[slot : slot + 1] = [(cell, self.clock)]
            segment.synapses[cell] = self.prediction.initial
