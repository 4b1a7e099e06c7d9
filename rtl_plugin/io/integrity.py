"""Detection of lost frames while a video is decoded.

A gap in timestamps alone proves nothing: variable-rate recordings have gaps. A video is incomplete if it has fewer
frames, seconds or bytes than its container states, if a packet is damaged, or if a gap coincides with other
evidence of loss.
"""

import math
from collections import deque
from contextlib import suppress
from uuid import UUID

import av

from .container import VideoContainer
from .frames import IncompleteSourceError

_MIN_GAP_INTERVALS = 1.5  # A longer step between two frames, in nominal frame intervals, is a gap.
_EVIDENCE_RADIUS_INTERVALS = 4  # Frame reordering separates a gap from its evidence by up to this many intervals.
_MAX_MATROSKA_OVERHEAD_BYTES = 96  # Cluster and block headers between two packets.
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES_ID = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le


class IntegrityChecker:
    """Observes the packets and frames of one pass over a video, in constant memory.

    Args:
        video: The open video.
        frame_interval: Nominal seconds between frames.

    Attributes:
        frame_count: Number of frames decoded so far.
    """

    def __init__(self, video: VideoContainer, frame_interval: float) -> None:
        self.frame_count = 0
        self._video = video
        self._frame_interval = frame_interval
        self._is_matroska = video.has_format("matroska")
        # In other codecs and formats, an intact packet may produce no frame.
        self._expects_frame_per_packet = (
            video.stream.codec_context.name in ("h264", "hevc")
            and not video.allows_discontinuities
            and not video.has_format("avi", "asf")
        )

        self._container_end_time = 0.0  # End of the latest packet of any stream, in seconds.
        self._block_position = -1  # File offset of the latest Matroska block.
        self._block_end_position = math.inf
        self._has_skipped_bytes = False

        self._packet_count = 0  # This and the following attributes describe the video stream only.
        self._first_packet: av.Packet | None = None
        self._last_dts = 0
        self._recent_packet_times: deque[float] = deque(maxlen=64)
        self._has_leading_error = False
        self._damaged_packet_number = 0
        self._damaged_frame_number: int | None = None  # Last frame before the first damaged packet.

        self._previous_frame_time: float | None = None
        self._latest_gap = (math.inf, -math.inf)  # Start and end, in seconds.
        self._evidence_time = math.inf  # Time of the latest sign of loss, in seconds.
        self._gap_frame_number: int | None = None  # Last frame before the first gap with evidence of loss.

    def observe_packet(self, packet: av.Packet) -> None:
        """Record a demuxed packet of any stream. The stated duration may be that of the audio."""
        if packet.pts is not None and packet.time_base:
            end_time = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            self._container_end_time = max(self._container_end_time, end_time)
        if self._is_matroska and packet.pos is not None:
            self._observe_block(packet, packet.pos)

    def observe_video_packet(self, packet: av.Packet, is_damaged: bool) -> None:
        """Record a packet of the video stream, and whether the demuxer or the decoder reported it as damaged."""
        if packet.size:
            self._packet_count += 1
            self._last_dts = packet.dts or 0
            if self._first_packet is None:
                self._first_packet = packet
        if packet.pts is not None and packet.time_base and not packet.is_discard:
            time = float(packet.pts * packet.time_base)
            self._recent_packet_times.append(time)
            if self._has_skipped_bytes:
                self._has_skipped_bytes = False
                self._evidence_time = time

        if is_damaged and not self.frame_count:
            self._has_leading_error = True
        elif is_damaged and self._damaged_frame_number is None:
            self._damaged_frame_number = self.frame_count
            self._damaged_packet_number = self._packet_count
        elif packet.is_keyframe and self._video.allows_discontinuities:
            packets_since_damage = self._packet_count - self._damaged_packet_number
            # At the join of two transport streams, the last packet of the first is marked corrupt but is complete.
            if 0 < packets_since_damage <= 2:
                self._damaged_frame_number = None

    def observe_frame(self, frame: av.VideoFrame, time: float | None) -> None:
        """Record a decoded frame and its timestamp in seconds, if it has one."""
        if not self.frame_count and self._has_leading_error and self._is_first_keyframe_lost(frame):
            self._gap_frame_number = 1
        if time is not None:
            if frame.is_corrupt:
                self._evidence_time = time
            if self._previous_frame_time is not None:
                self._observe_interval(self._previous_frame_time, time)
            self._previous_frame_time = time
        self.frame_count += 1

    def compute_missing_seconds(self) -> float:
        """Return the seconds between the last packet and the container's stated end, or 0 if it states none."""
        container = self._video.container
        if not container.duration or not self._container_end_time or self._video.allows_discontinuities:
            return 0.0
        start_time = (container.start_time or 0) / av.time_base
        duration = container.duration / av.time_base
        # Some formats measure the duration from the first frame, and others from time 0.
        stated_end_time = start_time + duration if duration < start_time else duration
        return stated_end_time - self._container_end_time

    def check_complete(self) -> None:
        """Raise `IncompleteSourceError` if frames were lost. Call it after the last packet."""
        label = self._video.label
        if self._video.downloader and self._video.downloader.first_error:
            raise IncompleteSourceError(str(self._video.downloader.first_error))
        if (missing_count := self._count_missing_packets()) > 0:
            stated_count = self._packet_count + missing_count
            raise IncompleteSourceError(
                f"{label} is truncated or damaged: {self.frame_count} of its {stated_count} frames were decoded"
            )
        missing_seconds = self.compute_missing_seconds()
        if missing_seconds > max(0.5, 3 * self._frame_interval) or _is_shorter_than_stated(self._video):
            raise IncompleteSourceError(f"{label} is truncated after frame {self.frame_count}")
        frame_numbers = [self._damaged_frame_number, self._gap_frame_number, int(self._is_first_cluster_lost())]
        if frame_number := min(filter(None, frame_numbers), default=None):
            raise IncompleteSourceError(f"{label} is damaged or truncated near frame {frame_number}")

    def _observe_block(self, packet: av.Packet, position: int) -> None:
        """Detect bytes between two blocks. After invalid data, the Matroska demuxer skips to the next cluster."""
        if position != self._block_position:  # Laced packets share one block.
            self._has_skipped_bytes |= position - self._block_end_position > _MAX_MATROSKA_OVERHEAD_BYTES
            self._block_position = position
            self._block_end_position = position
        # An alpha channel is stored in the block, and is returned as side data.
        self._block_end_position += packet.size + sum(data.data_size for data in packet.iter_sidedata())

    def _observe_interval(self, start_time: float, end_time: float) -> None:
        if end_time - start_time > _MIN_GAP_INTERVALS * self._frame_interval:
            self._latest_gap = (start_time, end_time)
            margin = 0.75 * self._frame_interval  # Excludes the second field of an interlaced frame.
            has_undecoded_packet = any(
                start_time + margin < time < end_time - margin for time in self._recent_packet_times
            )
            if self._expects_frame_per_packet and has_undecoded_packet:
                self._evidence_time = end_time
        radius = _EVIDENCE_RADIUS_INTERVALS * self._frame_interval
        if self._latest_gap[0] - radius <= self._evidence_time <= self._latest_gap[1] + radius:
            self._gap_frame_number = self._gap_frame_number or self.frame_count

    def _is_first_keyframe_lost(self, first_frame: av.VideoFrame) -> bool:
        """Decoding errors before the first frame are normal only if the recording starts between keyframes."""
        packet = self._first_packet
        if packet is None or packet.is_discard or packet.pts is None or first_frame.pts is None:
            return False
        entries = self._video.stream.index_entries  # The parser clears the keyframe flag of a damaged packet.
        is_indexed_keyframe = len(entries) > 0 and entries[0].is_keyframe and entries[0].pos == packet.pos
        return (packet.is_keyframe or is_indexed_keyframe) and first_frame.pts > packet.pts

    def _count_missing_packets(self) -> int:
        """Compare the packets with the sample index of an MP4 or AVI file.

        The frame count of the header is larger in intact files too. It includes the samples outside an MP4 edit list,
        and the empty AVI chunks that repeat a frame.
        """
        stream = self._video.stream
        if self._video.has_format("avi") and 0 < (stream.duration or 0) < stream.frames:
            # FFmpeg scales the duration down if the file is shorter than its header states. It then has no index.
            return stream.frames - self._last_dts - 1
        if not self._video.has_format("mp4", "avi") or len(stream.index_entries) <= self._packet_count:
            return 0
        return sum(entry.size > 0 for entry in stream.index_entries) - self._packet_count

    def _is_first_cluster_lost(self) -> bool:
        """Return whether the Matroska index has a keyframe before the first packet."""
        first_pts = self._first_packet.pts if self._first_packet is not None else None
        if not self._is_matroska or not first_pts:
            return False
        with suppress(av.FFmpegError):
            self._video.container.seek(0)  # FFmpeg loads the index on the first seek.
        entries = self._video.stream.index_entries
        return len(entries) > 0 and entries[0].timestamp < first_pts


def _is_shorter_than_stated(video: VideoContainer) -> bool:
    """Compare the size of a Matroska or ASF file with its header. FFmpeg does not expose the stated size."""
    if video.path is None or not video.has_format("matroska", "asf") or not video.path.is_file():
        return False
    with video.path.open("rb") as file:
        header = file.read(4096)
    stated_size = _parse_asf_size(header) if video.has_format("asf") else _parse_matroska_size(header)
    return video.path.stat().st_size < stated_size


def _parse_asf_size(header: bytes) -> int:
    """Return the file size from the File Properties Object, or 0 if it is absent or marks a broadcast."""
    properties = header.partition(_ASF_FILE_PROPERTIES_ID)[2]
    is_valid = len(properties) > 72 and not properties[72] & 1
    return int.from_bytes(properties[24:32], "little") if is_valid else 0


def _parse_matroska_size(header: bytes) -> int:
    """Return the end offset of the Segment element, or 0 if its size is unknown, as in a recorded stream."""
    size_field = header.partition(_MATROSKA_SEGMENT_ID)[2]
    if not size_field:
        return 0
    byte_count = 9 - size_field[0].bit_length()  # The first set bit marks the length of an EBML integer.
    unknown_size = 2 ** (7 * byte_count) - 1
    segment_size = int.from_bytes(size_field[:byte_count]) & unknown_size
    return 0 if segment_size == unknown_size else len(header) - len(size_field) + byte_count + segment_size
