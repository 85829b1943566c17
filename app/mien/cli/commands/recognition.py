"""`mien enroll`, `mien identify` and `mien verify`."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mien.cli.arguments import (
    Subparsers,
    add_client_command,
    add_cropped_option,
    add_face_selection_options,
    add_force_enrollment_option,
    add_liveness_option,
    add_timezone,
    parse_time,
)
from mien.cli.output import escape_text, print_json, print_line, print_table, print_warning

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Box, FoundFace, Identification, Track

EXIT_NO_MATCH = 3  # 1 is a failure, and 2 is a usage error.


def add_commands(subparsers: Subparsers) -> None:
    parser = add_client_command(subparsers, "enroll", _enroll_images, "enroll images of a person")
    parser.add_argument("person", metavar="PERSON", help="the person id")
    parser.add_argument("image_paths", metavar="PHOTO", type=Path, nargs="+")
    parser.add_argument(
        "--metadata", type=_parse_json_object, metavar="JSON", help="a JSON object to merge into the person's metadata"
    )
    add_face_selection_options(parser).add_argument(
        "--box", type=_parse_box, metavar="X,Y,W,H", help="the bounding box of the face to enroll"
    )
    add_force_enrollment_option(parser)
    parser.add_argument("--expires-at", type=parse_time, metavar="TIME", help="when the person is erased")
    add_liveness_option(parser)

    parser = add_client_command(subparsers, "identify", _identify_files, "identify the faces in photos or videos (1:N)")
    parser.add_argument("image_paths", metavar="FILE", type=Path, nargs="+")
    parser.add_argument("--annotate", type=Path, metavar="OUTPUT", help="write the video with boxes and names")
    add_liveness_option(parser)
    parser.add_argument("--top-k", type=int, default=3, metavar="N", help="candidates per face (default: %(default)s)")
    parser.add_argument("--max-faces", type=int, default=20, metavar="N", help="faces per image (default: %(default)s)")
    add_cropped_option(parser)

    parser = add_client_command(
        subparsers,
        "verify",
        _verify_image,
        f"verify an image against a person (1:1); a non-match exits with {EXIT_NO_MATCH}",
    )
    parser.add_argument("person", metavar="PERSON")
    parser.add_argument("image_path", metavar="PHOTO", type=Path)
    add_liveness_option(parser)
    add_cropped_option(parser)


def _enroll_images(client: Client, args: argparse.Namespace) -> int:
    options = {"metadata": args.metadata, "box": args.box, "cropped": args.cropped, "force": args.force}
    options["expires_at"] = args.expires_at and add_timezone(args.expires_at)
    results = _process_files(
        args,
        lambda path: client.enroll(args.person, path.read_bytes(), pick=args.pick, liveness=args.liveness, **options),
    )
    for path, face in [] if args.json else results:
        print_line(
            f"{path}: {'enrolled' if face.created else 'already enrolled'} as {face.person} (face {face.face_id})"
        )
        if face.also_matches:
            print_warning(
                f"{path}: this face also matches {face.also_matches.person}. If they are the same person, merge them."
            )
    return int(len(results) < len(args.image_paths))


def _identify_files(client: Client, args: argparse.Namespace) -> int:
    from mien.datasets.video_files import is_video_file
    from mien.errors import InvalidRequest

    if args.annotate and (len(args.image_paths) > 1 or not is_video_file(args.image_paths[0])):
        raise InvalidRequest("--annotate takes one video.")

    def identify_file(path: Path) -> Identification | dict[str, list[Track]]:
        options = {"top_k": args.top_k, "liveness": args.liveness}
        if not is_video_file(path):
            return client.identify(path.read_bytes(), max_faces=args.max_faces, cropped=args.cropped, **options)
        from mien.cli.video import identify_video_file

        return {"tracks": identify_video_file(client, path, args.annotate, **options)}

    results = _process_files(args, identify_file)
    if not args.json:
        _print_faces([(path, result) for path, result in results if not isinstance(result, dict)])
        _print_tracks([(path, result["tracks"]) for path, result in results if isinstance(result, dict)])
    return int(len(results) < len(args.image_paths))


def _print_tracks(results: list[tuple[Path, list[Track]]]) -> None:
    rows: list[tuple[object, ...]] = []
    for path, tracks in results:
        for track in tracks:
            times = map(_format_seconds, (track.start_seconds, track.end_seconds))
            rows.append(
                (path, track.track_id, *times, _format_match(track), track.threshold, _format_candidates(track))
            )
        if not tracks:
            rows.append((path, None, None, None, "(no face)", None, None))
    if rows:
        print_table(("Video", "Track", "Start", "End", "Match", "Threshold", "Candidates"), rows)


def _print_faces(results: list[tuple[Path, Identification]]) -> None:
    rows: list[tuple[object, ...]] = []
    for path, result in results:
        for face in result.faces:
            rows.append((path, _format_match(face), _format_box(face.box), face.threshold, _format_candidates(face)))
        if not result.faces:
            rows.append((path, "(no face)", None, None, None))
        if (omitted_count := result.face_count - len(result.faces)) > 0:
            rows.append((path, f"(at least {omitted_count} more: raise --max-faces)", None, None, None))
    if rows:
        print_table(("Image", "Match", "Box", "Threshold", "Candidates"), rows)


def _verify_image(client: Client, args: argparse.Namespace) -> int:
    result = client.verify(args.person, args.image_path, cropped=args.cropped, liveness=args.liveness)
    if args.json:
        print_json(result)
    else:
        explanation = (
            result.reason or f"distance {escape_text(result.distance)}, threshold {escape_text(result.threshold)}"
        )
        print_line(
            f"{args.image_path}: {'matches' if result.match else 'does not match'} {result.person} ({explanation})"
        )
    return 0 if result.match else EXIT_NO_MATCH


def _process_files[Result](args: argparse.Namespace, send_file: Callable[[Path], Result]) -> list[tuple[Path, Result]]:
    """Return the successful results. A refused file is reported, and the remaining files are still processed."""
    from mien.errors import UnreadableVideo, VideoTooLarge
    from mien.importer.errors import PER_IMAGE_ERRORS, describe_error

    results, json_items = [], []
    for path in args.image_paths:
        try:
            result: Any = send_file(path)
        except (*PER_IMAGE_ERRORS, UnreadableVideo, VideoTooLarge) as error:
            code, reason = describe_error(error)
            print_warning(f"mien: {path}: {reason}")
            json_items.append(
                {"photo": escape_text(path), "code": code, "detail": reason, **getattr(error, "extra", {})}
            )
        else:
            results.append((path, result))
            json_items.append({"photo": escape_text(path), **dict(result)})
    if args.json:
        print_json(json_items)
    return results


def _format_match(face: FoundFace) -> str:
    return face.match or (f"(unknown: {face.reason.replace('_', ' ')})" if face.reason else "(unknown)")


def _format_candidates(face: FoundFace) -> str | None:
    return ", ".join(f"{each.person} {escape_text(each.distance)}" for each in face.candidates) or None


def _format_seconds(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _format_box(box: Box) -> str:
    return f"{box.x},{box.y},{box.width},{box.height}"


def _parse_box(text: str) -> dict[str, int]:
    if not re.fullmatch(r"\d+(, ?\d+){3}", text):
        raise argparse.ArgumentTypeError(f"expected four integers, x,y,width,height; got {text!r}")
    return dict(zip(("x", "y", "width", "height"), map(int, text.split(",")), strict=True))


def _parse_json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError('expected a JSON object, such as \'{"team": "stores"}\'')
