"""Baseline pipelines that serve Mien's identify route. This module runs in a separate virtual environment.

They keep their galleries only in memory and check one fixed key, so they do less than Mien does.
"""

import asyncio
import os
import pickle
import sys
import threading
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import cv2
import faiss
import numpy as np
import onnxruntime
from fastapi import FastAPI, Header, HTTPException, UploadFile

THREAD_COUNT = int(os.environ.get("PEER_THREADS", 1))
MIN_FACE_SIZE = int(os.environ.get("PEER_SMALLEST", 0))  # For the cascade, in pixels of the downscaled image.
ALIGNED_LANDMARKS = np.float32([(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)])
DETECTION_SIZE = 320  # The longer side of the detector's input, in pixels.
YUNET_MIN_SCORE = 0.7
NETWORK_INPUT_SIZE = (112, 112)
NETWORK_INPUT_MEAN = (123.7, 116.3, 103.5)
NETWORK_INPUT_STD = np.float32([58.4, 57.1, 57.4])
EMBEDDING_SIZE = 128
CASCADE_SCALE_FACTOR = 1.2
CASCADE_MIN_NEIGHBORS = 3
LBPH_CROP_SIZE = (100, 100)
TOP_K = 5
REPEAT_COUNT = 15

type Array = Any

cv2.setNumThreads(THREAD_COUNT)
faiss.omp_set_num_threads(1)


def downscale_for_detection(image: Array) -> tuple[Array, float]:
    scale = min(1, DETECTION_SIZE / max(image.shape[:2]))
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


class NeuralPipeline:
    """YuNet at 320 px, a subclass's `compute_embedding`, and a flat faiss index."""

    def __init__(self, models: Path) -> None:
        yunet = str(models / "face_detection_yunet_2023mar.onnx")
        self.get_detector = cache(lambda thread, size: cv2.FaceDetectorYN.create(yunet, "", size, YUNET_MIN_SCORE))
        self.index = faiss.IndexFlatIP(EMBEDDING_SIZE)

    def extract_template(self, data: bytes) -> Array:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        downscaled, scale = downscale_for_detection(image)
        detections = self.get_detector(threading.get_ident(), downscaled.shape[1::-1]).detect(downscaled)[1]
        if detections is None:
            return None
        detection = detections[np.argmax(detections[:, 2])]
        vector = self.compute_embedding(image, detection / scale)
        return vector / np.linalg.norm(vector)

    def enroll_templates(self, templates: list[Array]) -> None:
        self.index.add(np.concatenate(templates))

    def search_gallery(self, template: Array) -> list[tuple[int, float]]:
        scores, rows = self.index.search(template, TOP_K)
        return list(zip(rows[0].tolist(), (1 - scores[0]).tolist(), strict=True))


class MobileFaceNetPipeline(NeuralPipeline):
    def __init__(self, models: Path) -> None:
        super().__init__(models)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = THREAD_COUNT, 3
        self.session = onnxruntime.InferenceSession(models / "mobilefacenet.onnx", options)
        self.input_name = self.session.get_inputs()[0].name

    def compute_embedding(self, image: Array, detection: Array) -> Array:
        points = detection[4:14].reshape(5, 2)
        matrix = cv2.estimateAffinePartial2D(points, ALIGNED_LANDMARKS, method=cv2.LMEDS)[0]
        tensor = cv2.dnn.blobFromImage(
            cv2.warpAffine(image, matrix, NETWORK_INPUT_SIZE), mean=NETWORK_INPUT_MEAN, swapRB=True
        )
        return self.session.run(None, {self.input_name: tensor / NETWORK_INPUT_STD[:, None, None]})[0]


class SFacePipeline(NeuralPipeline):
    def __init__(self, models: Path) -> None:
        super().__init__(models)
        path = str(models / "face_recognition_sface_2021dec.onnx")
        self.get_recognizer = cache(lambda thread: cv2.FaceRecognizerSF.create(path, ""))

    def compute_embedding(self, image: Array, detection: Array) -> Array:
        recognizer = self.get_recognizer(threading.get_ident())
        return recognizer.feature(recognizer.alignCrop(image, detection))


class LbphPipeline:
    """OpenCV's Haar cascade at 320 px, and its LBPH."""

    def __init__(self, models: Path) -> None:
        cascade = cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml"
        self.get_detector = cache(lambda thread: cv2.CascadeClassifier(cascade))
        self.recognizer = cv2.face.LBPHFaceRecognizer_create()

    def extract_template(self, data: bytes) -> Array:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
        downscaled, scale = downscale_for_detection(image)
        detections = self.get_detector(threading.get_ident()).detectMultiScale(
            downscaled, CASCADE_SCALE_FACTOR, CASCADE_MIN_NEIGHBORS, minSize=(MIN_FACE_SIZE, MIN_FACE_SIZE)
        )
        if not len(detections):
            return None
        x, y, template_size, height = (int(side / scale) for side in max(detections, key=lambda box: box[2]))
        return cv2.resize(image[y : y + height, x : x + template_size], LBPH_CROP_SIZE)

    def enroll_templates(self, templates: list[Array]) -> None:
        self.recognizer.train(templates, np.arange(len(templates)))

    def search_gallery(self, template: Array) -> list[tuple[int, float]]:
        return [self.recognizer.predict(template)]


def create_app() -> FastAPI:
    """PEER names the pipeline. PEER_GALLERY is a file that lists the photos to enroll, one per line."""
    pipelines = {"mobilefacenet": MobileFaceNetPipeline, "sface": SFacePipeline, "lbph": LbphPipeline}
    pipeline = pipelines[os.environ["PEER"]](Path(os.environ["PEER_MODELS"]))
    gallery_list_path = Path(os.environ["PEER_GALLERY"])
    if not (template_cache_path := gallery_list_path.with_suffix(f".{os.environ['PEER']}")).exists():
        templates = (
            pipeline.extract_template(Path(line).read_bytes()) for line in gallery_list_path.read_text().splitlines()
        )
        template_cache_path.write_bytes(pickle.dumps([template for template in templates if template is not None]))
    pipeline.enroll_templates(pickle.loads(template_cache_path.read_bytes()))
    app, executor = FastAPI(), ThreadPoolExecutor(os.process_cpu_count())

    def identify_image(data: bytes) -> dict[str, Any]:
        if (template := pipeline.extract_template(data)) is None:
            return {"faces": []}
        return {
            "faces": [
                {
                    "candidates": [
                        {"person": str(row), "distance": distance}
                        for row, distance in pipeline.search_gallery(template)
                    ]
                }
            ]
        }

    @app.post("/v1/collections/{collection}/identify")
    async def identify(collection: str, image: UploadFile, authorization: Annotated[str, Header()]) -> dict[str, Any]:
        if authorization != os.environ["PEER_KEY"]:
            raise HTTPException(401)
        return await asyncio.get_running_loop().run_in_executor(executor, identify_image, image.file.read())

    @app.get("/health/ready")
    async def get_readiness() -> None:
        return None

    return app


def measure_faiss_searches(templates_path: str) -> None:
    """For each line on stdin, print the search milliseconds of three indexes: flat L1, flat L2 and scalar-quantized."""
    faiss.omp_set_num_threads(os.process_cpu_count())
    templates = np.load(templates_path).astype(np.float32)
    template_size = templates.shape[1]
    quantized_index = faiss.IndexScalarQuantizer(template_size, faiss.ScalarQuantizer.QT_8bit_direct)
    indexes = (faiss.IndexFlat(template_size, faiss.METRIC_L1), faiss.IndexFlatL2(template_size), quantized_index)
    for index in indexes:
        index.add(templates)
    for _ in sys.stdin:
        searches = (
            timeit.repeat(partial(index.search, templates[:1], TOP_K), number=1, repeat=REPEAT_COUNT)
            for index in indexes
        )
        print(*(1000 * median(durations) for durations in searches), flush=True)


if __name__ == "__main__":
    measure_faiss_searches(sys.argv[1])
