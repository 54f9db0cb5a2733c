import pytest

from trunkline.inference.voices.orpheus.remote_talkers.frames import FrameAssembler
from trunkline.inference.voices.orpheus.token_layout import BANDS

FRAMES = [(0,) * 7, (1, 2, 3, 4, 5, 6, 7), (4095,) * 7, (9, 8, 7, 6, 5, 4, 3)]
IDS = [128_266 + 4096 * slot + code for frame in FRAMES for slot, code in enumerate(frame)]
WITHOUT_SECOND = [FRAMES[0], *FRAMES[2:]]


@pytest.mark.parametrize("size", [1, 3, 7, 8, 28])
def test_frames_do_not_depend_on_how_ids_are_grouped(size):
    assembler = FrameAssembler(BANDS)
    groups = [IDS[start : start + size] for start in range(0, len(IDS), size)]
    assert [frame for group in groups for frame in assembler.feed(group)] == FRAMES


@pytest.mark.parametrize("slot", range(7))
def test_a_wrong_or_missing_id_costs_its_own_frame_only(slot):
    others = [128_266 + 4096 * other + 5 for other in range(7) if other != slot]
    for wrong in [[], [-1], [42], [128_265], [156_938], *([other] for other in others)]:
        ids = [*IDS[: 7 + slot], *wrong, *IDS[8 + slot :]]
        assert FrameAssembler(BANDS).feed(ids) == WITHOUT_SECOND


@pytest.mark.parametrize("slot", range(7))
@pytest.mark.parametrize("extra", range(7))
def test_an_extra_code_leaves_the_other_frames_alone(slot, extra):
    frames = FrameAssembler(BANDS).feed([*IDS[: 7 + slot], BANDS.starts[extra], *IDS[7 + slot :]])
    assert len(frames) in (3, 4)
    assert [frames[0], *frames[-2:]] == WITHOUT_SECOND


def test_ids_that_are_not_audio_cost_nothing():
    assert FrameAssembler(BANDS).feed([128_261, 128_257, *IDS[:10], 128_009, *IDS[10:]]) == FRAMES


def test_the_stop_id_drops_a_partial_frame_and_all_that_follows():
    assembler = FrameAssembler(BANDS)
    assert assembler.feed([*IDS[:10], 128_258, *IDS[10:]]) == FRAMES[:1]
    assert assembler.stopped
    assert assembler.feed(IDS) == []


def test_by_position_makes_valid_codes_of_anything():
    first, *rest = FrameAssembler(BANDS, by_position=True).feed(
        [0, 128_258, 156_939, 1, 2, 3, 4, *IDS]
    )
    assert all(0 <= code < 4096 for code in first)
    assert rest == FRAMES
