"""A small tree in the layout of LDC's releases, with their keys, and synthetic voices in SPHERE files."""

from collections import defaultdict
from itertools import count, cycle, product

import numpy as np
import soundfile

from ivkit.features import synthesize_utterance

OLD, NEW, UNKNOWN, EARLY = range(12), range(12, 16), range(16, 20), range(20, 24)
SRE08_KEYS = "LDC2011S08/data/keys/NIST_SRE08_KEYS.v0.1"
SRE12 = "LDC2016E45_2012_NIST_SRE"
# Each SRE12 test's folder, common condition and noise.
TESTS = [
    ("mic_int", 1, ""),
    ("tel_phn", 2, ""),
    ("mic_int", 3, "hvac-15"),
    ("tel_phn", 4, "babble-6"),
    ("tel_phn", 5, ""),
]


def pin(speaker):
    return str(100_000 + speaker)


def sex(speaker):
    return "mf"[speaker % 2]


class MockTree:
    """`truth` maps each file and side to its speaker. With `audio` off, the files are empty."""

    def __init__(self, root, audio=True):
        self.root, self.audio, self.truth = root, audio, {}
        self._lines, self._numbers = defaultdict(list), defaultdict(count)
        self._early()
        self._old_targets()
        self._sre12()
        self._other_corpora()
        for name, lines in self._lines.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("".join(f"{line}\r\n" for line in lines), newline="")

    def add(self, name, line, header=None):
        self._lines[name] += [header] * bool(header and not self._lines[name]) + [line]

    def record(self, folder, speaker, side="A", name=None, other=None, mono=False):
        """Names start again in each release, so that they recur as the real ones do."""
        number = next(self._numbers[folder.split("/")[0]])
        name = name or "t" + "".join(chr(97 + number // 26**place % 26) for place in range(4))
        path = self.root / folder / f"{name}.sph"
        path.parent.mkdir(parents=True, exist_ok=True)
        self.truth |= {(str(path), side): speaker, (str(path), "BA"[side == "B"]): other}
        if not self.audio:
            path.touch()
            return name
        voice = synthesize_utterance(speaker, len(self.truth), 0, seconds=2)
        rest = 1e-4 * np.random.default_rng(number).normal(size=len(voice))
        if other is not None:
            rest = np.resize(synthesize_utterance(other, len(self.truth), 0, seconds=2), len(voice))
        channels = [voice] if mono else [voice, rest] if side == "A" else [rest, voice]
        soundfile.write(path, np.stack(channels, axis=1).clip(-1, 1), 8000, "ULAW", format="NIST")
        return name

    def _early(self):
        for speaker, _ in product(EARLY, range(3)):
            for year, folder in (("2004", "LDC2006S44/r93_6_1/sp04-06/train/data"), ("2005", "LDC2011S01/data")):
                name = self.record(folder, speaker, mono=year == "2004")
                self.add("speaker_list", f"{speaker} {sex(speaker)} sre{year} {name} A")

    def _old_targets(self):
        for speaker in OLD:
            name = self.record("LDC2011S09/data/train/data", speaker, "B")
            self.add("speaker_list", f"{4000 + speaker} {sex(speaker)} sre2006 {name} B")  # Not SRE12's number.
            files = [f"sp06-01/train/data/{name}.sph:b"]
            name = self.record("LDC2011S09/data/train/data", speaker)  # SRE12's tables lack this one.
            self.add("speaker_list", f"{4000 + speaker} {sex(speaker)} sre2006 {name} A")
            files += self._sre08(speaker) if speaker < 4 else self._sre10(speaker)
            self._target("NIST_SRE12_target_speaker", "v2", speaker, files)

    def _sre08(self, speaker):
        model, files = 10_000 + speaker, []
        kinds = [("phonecall", "tel")] * 3 + [("interview", "mic")] * 2 + [("phonecall", "mic")]
        for turn, (speech, channel) in enumerate(kinds):
            part, length = ("test", "short3") if turn else ("train", "short2")
            name = self.record(f"LDC2011S08/data/{part}/data/{length}", speaker)
            line = f"{name},x,x,{speech},ENG,{pin(speaker)}:{channel}:USE N/A:N/A:N/A"
            self.add(f"{SRE08_KEYS}/segment-keys/{part}/NIST_SRE08_{length}.{part}.segment.key", line, "header")
            if turn:
                key = f"{SRE08_KEYS}/trial-keys/NIST_SRE08_short2-short3.trial.key"
                self.add(key, f"{model},{name},a,target,N,N", "model,segment,side,type")
                self.add(key, f"{10_000 + (speaker + 2) % 4},{name},a,nontarget,N,N")
            else:
                line = f"{model},{sex(speaker)},{name}:a,{pin(speaker)},phonecall"
                self.add(f"{SRE08_KEYS}/model-keys/NIST_SRE08_short2.model.key", line, "header")
            files += [f"sp08-01/{part}/data/{length}/{name}.sph:a"] * (turn != 2)
        return files

    def _sre10(self, speaker):
        model, files = 30_000 + speaker, []
        folders = ["phonecall/tel"] * 3 + ["interview/3min", "interview/8min", "summed", "10sec/0"]
        for turn, folder in enumerate(folders):
            side = "B" if turn == 1 else "A"
            name = self.record(f"LDC2017S06/eval/data/{folder}", speaker, side)
            if turn == 0:
                self.add("LDC2017S06/eval/keys/coreext.modelkey.csv", f"{model},{pin(speaker)}")
                self.add("LDC2017S06/eval/train/coreext.trn", f"{model} {sex(speaker)} {folder}/{name}.sph:A")
            elif turn < 5:
                self.add("LDC2017S06/eval/keys/coreext-coreext.trialkey.csv", f"{model},{name},{side.lower()},target")
            files += [f"sp10-01/data/{folder}/{name}.sph:{side.lower()}"] * (turn != 1)
        return files

    def _target(self, prefix, version, speaker, files):
        folder = f"{SRE12}/docs/tables_{version}"
        self.add(f"{folder}/{prefix}_2_files_map.{version}.txt", f"{pin(speaker)} {','.join(files)}")
        line = f"{pin(speaker)},{sex(speaker).upper()},1970,x,x,ENG"
        self.add(f"{folder}/{prefix}_speakertable.{version}.csv", line, "header")

    def _sre12(self):
        for speaker in NEW:
            name = f"tnew{chr(97 + speaker)}_sre12"
            self.record(f"{SRE12}/data/tel_phn/taaaaa-tzzzzz", speaker, name=name)
            files = [f"sp12-01/data/tel_phn/taaaaa-tzzzzz/{name}.sph:a"]
            self._target("NIST_SRE12_evaluation_release_target_speaker", "v3", speaker, files)
        sides = cycle("AAB")
        for speaker, (folder, condition, noise) in product([*OLD, *NEW, *UNKNOWN], TESTS):
            side, name = next(sides) if folder == "tel_phn" else "A", f"x{chr(97 + speaker)}{condition}_sre12"
            self.record(f"{SRE12}/data/{folder}/a-z", speaker, side, name)
            if noise:
                self.add("details.csv", f"sre12-{name}-{side},{noise}", "id,condition")
            flags = ",".join("NY"[number == condition] for number in range(1, 6))
            for model in (model for model in [*OLD, *NEW] if sex(model) == sex(speaker)):
                label = "target" if model == speaker else f"{'un' * (speaker in UNKNOWN)}known_nontarget"
                line = f"{pin(model)},sp12-01/data/{folder}/a-z/{name}.sph,{side},{label},x,{flags}"
                self.add(f"{SRE12}/docs/NIST_SRE12_core_trial_key.v1.csv", line, "header")

    def _other_corpora(self):
        self.record("LDC2004S13/fe_03_p1_sph1/audio/000", 30, name="fe_03_00001", other=31)
        line = "00001,date,topic,1,1,77,m.a,x,x,x,77,f.a,x,x,x"
        self.add("LDC2004T19/fe_03_p1_tran/doc/fe_03_p1_calldata.tbl", line, "CALL_ID,DATE_TIME")
        calls = {
            "LDC98S75/doc/callstat.tbl": ("sw_10001", "sw_10001.sph,x,1,2,x,M,F"),
            "LDC99S79/DISC1/doc/callstat.tbl": ("sw_20001", "x,x,1,2,M,F"),
            "LDC2002S06/DISC1/docs/callstat.tbl": ("sw_30001", "30001,x,x,1,2,M,F"),
            "LDC2001S13/doc/swb_callstats.tbl": ("sw_40001", "40001,1,2,M,F"),
            "LDC2004S07/docs/swb_callstats.tbl": ("sw_45001", "45001,3,4,M,F"),
        }
        for speaker, (table, (name, line)) in zip(count(32, 2), calls.items()):
            self.record(f"{table.split('/')[0]}/data", speaker, name=name, other=speaker + 1)
            self.add(table, line)
        for side in "AB":
            self.add("LDC99S79/DISC1/doc/callinfo.tbl", f"sw_20001,{side}")
