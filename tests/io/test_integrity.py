import av
import numpy as np
import pytest

from rtl_plugin.io.frames import IncompleteSourceError
from rtl_plugin.io.video import VideoFile

FRAME_COUNT = 60
INDEX_FIRST = {"movflags": "faststart"}
CODECS_BY_NAME = {
    "h264.mkv": "libx264",
    "vp8.webm": "libvpx",
    "mpeg4.avi": "mpeg4",
    "h264.avi": "libx264",
    "h264.mp4": "libx264",
    "mpeg4.mov": "mpeg4",
    "h264.flv": "libx264",
    "h264.ts": "libx264",
    "mpeg2.mpg": "mpeg2video",
    "wmv2.asf": "wmv2",
}


@pytest.fixture
def make_panning_video(make_video, make_noise_images, tmp_path):
    """Return a function that encodes 60 frames with a keyframe every 12, and B-frames in H.264."""
    images = [np.roll(make_noise_images(1)[0], index, axis=1) for index in range(FRAME_COUNT)]

    def encode_video(name, times=None):
        options = INDEX_FIRST if name.endswith((".mp4", ".mov")) else None
        codec_options = {"g": "12", "threads": "1"}
        codec = CODECS_BY_NAME[name]
        return make_video(tmp_path / name, images, times, codec=codec, options=options, codec_options=codec_options)

    return encode_video


def count_frames_before_error(path, message):
    frames = []
    with pytest.raises(IncompleteSourceError, match=f"{path.name}.*{message}"):
        frames.extend(VideoFile(path, "v").read_frames())
    return len(frames)


def overwrite_with_zeros(path, start, stop):
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(stop - start) + content[stop:])


@pytest.mark.parametrize("name", CODECS_BY_NAME)
def test_intact_video_is_complete(make_panning_video, read_times, name):
    assert len(read_times(make_panning_video(name))) == FRAME_COUNT


@pytest.mark.parametrize("name", ["h264.mkv", "vp8.webm", "mpeg4.avi", "h264.mp4", "h264.flv", "h264.ts", "wmv2.asf"])
def test_intact_variable_rate_video_is_complete(make_panning_video, read_times, name):
    times = np.cumsum(np.random.default_rng(0).choice([0.04, 0.04, 0.04, 0.08, 0.4], FRAME_COUNT)).tolist()
    assert len(read_times(make_panning_video(name, times))) == FRAME_COUNT


@pytest.mark.parametrize("name", [name for name in CODECS_BY_NAME if name != "wmv2.asf"])
def test_video_with_zeroed_packets_is_incomplete(make_panning_video, read_packet_offsets, name):
    path = make_panning_video(name)
    offsets = read_packet_offsets(path)
    overwrite_with_zeros(path, offsets[len(offsets) // 3], offsets[len(offsets) // 3 + max(len(offsets) // 8, 1)])
    assert 30 < count_frames_before_error(path, "damaged") < FRAME_COUNT


@pytest.mark.parametrize("name", ["h264.mkv", "mpeg4.avi", "h264.mp4", "mpeg4.mov"])
def test_video_with_zeroed_first_packets_is_incomplete(make_panning_video, read_packet_offsets, name):
    path = make_panning_video(name)
    offsets = read_packet_offsets(path)
    overwrite_with_zeros(path, offsets[0], offsets[3])
    assert count_frames_before_error(path, "damaged") < FRAME_COUNT


@pytest.mark.parametrize("packet_count", [30, 58])
@pytest.mark.parametrize("name", ["h264.mkv", "vp8.webm", "mpeg4.avi", "h264.avi", "h264.mp4", "wmv2.asf"])
def test_video_truncated_between_packets_is_incomplete(make_panning_video, read_packet_offsets, name, packet_count):
    path = make_panning_video(name)
    chunk_header_size = 8 if name.endswith(".avi") else 0
    path.write_bytes(path.read_bytes()[: read_packet_offsets(path)[packet_count] - chunk_header_size])
    assert 0 < count_frames_before_error(path, "truncated") <= packet_count


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.mkv", "libx264"), ("v.avi", "mpeg4")])
def test_truncated_video_yields_its_frames_before_error(
    make_video, make_noise_images, read_times, tmp_path, name, codec
):
    options = INDEX_FIRST if name.endswith(".mp4") else None
    path = make_video(tmp_path / name, make_noise_images(75), codec=codec, options=options)
    assert len(read_times(path)) == 75
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 10 < count_frames_before_error(path, "truncated") < 75


@pytest.mark.parametrize("start_time", [1, 100])
@pytest.mark.parametrize("name", ["v.mp4", "v.mov", "v.mkv", "v.flv"])
def test_late_start_does_not_hide_truncation(
    make_video, make_noise_images, read_times, read_packet_offsets, tmp_path, name, start_time
):
    times = [start_time + index / 25 for index in range(75)]
    options = INDEX_FIRST if name.endswith((".mp4", ".mov")) else None
    path = make_video(tmp_path / name, make_noise_images(75), times, options=options)
    assert len(read_times(path)) == 75
    path.write_bytes(path.read_bytes()[: read_packet_offsets(path)[25]])
    assert count_frames_before_error(path, "truncated") == 25


def test_lost_transport_stream_packets_are_not_treated_as_join(make_video, make_noise_images, read_times, tmp_path):
    path = make_video(tmp_path / "v.ts", make_noise_images(24))
    content = path.read_bytes()
    middle = len(content) // 188 // 2 * 188
    path.write_bytes(content[:middle] + content[middle + 3 * 188 :])
    with pytest.raises(IncompleteSourceError, match="damaged"):
        read_times(path)


def test_fragment_from_middle_of_recording_is_complete(make_video, make_noise_images, read_times, tmp_path):
    times = [100 + index / 25 for index in range(30)]
    options = {"movflags": "frag_keyframe+delay_moov+frag_discont"}
    assert len(read_times(make_video(tmp_path / "v.mp4", make_noise_images(30), times, options=options))) == 30


@pytest.mark.parametrize("hidden_count", [5, 30])
def test_mp4_with_edit_list_is_complete(make_panning_video, read_times, hidden_count):
    """The muxer writes an edit list that hides the frames with negative times."""
    path = make_panning_video("h264.mp4", [(index - hidden_count) / 25 for index in range(FRAME_COUNT)])
    assert len(read_times(path)) == FRAME_COUNT - hidden_count


def test_mp4_with_edit_list_that_ends_early_is_complete(make_panning_video, read_times):
    path = make_panning_video("h264.mp4")
    content = bytearray(path.read_bytes())
    duration_offset = content.index(b"elst") + 12
    duration = int.from_bytes(content[duration_offset : duration_offset + 4])
    half_duration = (duration // 2).to_bytes(4)
    for offset in (duration_offset, content.index(b"mvhd") + 20, content.index(b"tkhd") + 24):
        content[offset : offset + 4] = half_duration
    path.write_bytes(content)
    assert len(read_times(path)) == FRAME_COUNT // 2


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "flv"])
def test_recording_that_starts_between_keyframes_is_complete(make_panning_video, read_times, tmp_path, suffix):
    path = tmp_path / f"copy.{suffix}"
    with av.open(make_panning_video("h264.mp4")) as original, av.open(str(path), "w") as copy:
        stream = copy.add_stream_from_template(original.streams.video[0])
        for packet in list(original.demux())[5:FRAME_COUNT]:
            packet.stream = stream
            copy.mux(packet)
    assert len(read_times(path)) >= FRAME_COUNT - 12


def test_matroska_without_stated_size_is_complete(make_video, make_noise_images, read_times, tmp_path):
    assert len(read_times(make_video(tmp_path / "v.mkv", make_noise_images(9), options={"live": "1"}))) == 9


def test_variable_rate_webm_with_alpha_is_complete(read_times, tmp_path):
    """The alpha plane is stored between the packets, where it resembles skipped bytes."""
    path = tmp_path / "v.webm"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libvpx", 25, {"auto-alt-ref": "0"}, width=64, height=48, pix_fmt="yuva420p")
        for index, image in enumerate(np.random.default_rng(0).integers(0, 255, (12, 48, 64, 4), np.uint8)):
            frame = av.VideoFrame.from_ndarray(image, "bgra")
            frame.pts = index + 10 * (index > 5)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    assert len(read_times(path)) == 12


@pytest.mark.parametrize("suffix", ["mkv", "mov", "avi"])
def test_audio_longer_than_video_is_complete(make_noise_images, read_times, tmp_path, suffix):
    path = tmp_path / f"v.{suffix}"
    with av.open(str(path), "w") as container:
        video_stream = container.add_stream("mpeg4", 25)
        audio_stream = container.add_stream("pcm_s16le", 8000)
        for index, image in enumerate(make_noise_images(5)):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = index
            container.mux(video_stream.encode(frame))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000), np.int16), "s16", "stereo")
        silence.sample_rate = 8000
        silence.pts = 0
        container.mux([*video_stream.encode(None), *audio_stream.encode(silence), *audio_stream.encode(None)])
    assert len(read_times(path)) == 5
