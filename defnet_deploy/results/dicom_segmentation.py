"""A DICOM Segmentation (PS3.3 A.51) of a DICOM photo. It is the one output that carries the patient's identifiers."""

import io
from collections.abc import Collection, Mapping
from datetime import datetime

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.tag import Tag

from defnet_deploy import __version__
from defnet_deploy.arrays import Mask
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.results.dicom_copying import copy_attributes
from defnet_deploy.results.dicom_uids import derived_uid, fingerprint
from defnet_deploy.results.naming import Output

_MAKER = "defnet"
_SERIES_NUMBER = 9001
# Label, SNOMED CT code and meaning, and a colour in DICOM's CIELab.
_SEGMENTS: dict[Output, tuple[str, str, str, tuple[int, int, int]]] = {
    "mask": ("Vessels", "59820001", "Blood vessel", (58700, 16700, 36300)),
    "arteries": ("Arteries", "51114001", "Artery", (35600, 53700, 48600)),
    "veins": ("Veins", "29092000", "Vein", (33700, 35700, 14100)),
    "disc": ("Optic disc", "81016008", "Optic nerve head", (64000, 28800, 56900)),
}
# Image Laterality, and SNOMED CT code and meaning.
_SIDES: dict[Eye, tuple[str, str, str]] = {"left": ("L", "7771000", "Left"), "right": ("R", "24028007", "Right")}
# An archive files the result by these; they must be there even when empty.
_OF_THE_STUDY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_IF_PRESENT = (
    *(
        f"ClinicalTrial{name}"
        for name in ("SponsorName", "ProtocolID", "ProtocolName", "SiteID", "SiteName", "SubjectID", "SubjectReadingID")
    ),
    *(
        "SpecificCharacterSet",
        "IssuerOfPatientID",
        "StudyDescription",
        "LossyImageCompressionRatio",
        "LossyImageCompressionMethod",
    ),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)


def encode_segmentation(
    source: Dataset, masks: Mapping[Output, Mask], algorithm: str, eye: Eye | None, edited: Collection[str]
) -> bytes:
    """One binary segment, and one frame, for each mask. `eye` is the photo's own word, never an estimate."""
    frames, now = np.stack(list(masks.values())), datetime.now()
    pixels = np.packbits(frames, bitorder="little").tobytes()
    pixels += bytes(len(pixels) % 2)
    data = _item(
        SOPClassUID=uid.SegmentationStorage,
        Modality="SEG",
        SeriesNumber=_SERIES_NUMBER,
        SeriesDescription="Retinal vessels (defnet; not for diagnosis)",
        InstanceNumber=1,
        ContentDate=f"{now:%Y%m%d}",
        ContentTime=f"{now:%H%M%S}",
        ContentLabel="VESSELS",
        ContentDescription="For research; defnet is not a medical device",
        ContentCreatorName="",
        Manufacturer=_MAKER,
        ManufacturerModelName=_MAKER,
        DeviceSerialNumber="none",
        SoftwareVersions=__version__,
        ImageType=["DERIVED", "PRIMARY"],
        PatientOrientation=source.get("PatientOrientation", ""),
        LossyImageCompression="01" if _is_lossy(source) else "00",
        SegmentationType="BINARY",
        SegmentsOverlap="YES" if len(masks) > 1 else "NO",
        SegmentSequence=[
            _segment(number, output, algorithm, eye, output in edited) for number, output in enumerate(masks, 1)
        ],
        ReferencedSeriesSequence=[
            _item(SeriesInstanceUID=source.SeriesInstanceUID, ReferencedInstanceSequence=[_reference(source)])
        ],
        SharedFunctionalGroupsSequence=[_item()],
        PerFrameFunctionalGroupsSequence=[_frame(number, source) for number in range(1, len(masks) + 1)],
        **dict(zip(("NumberOfFrames", "Rows", "Columns"), frames.shape, strict=True)),
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
    )
    data.add_new("PixelData", "OB", pixels)
    data.update(_item(**dict.fromkeys(_OF_THE_STUDY)))
    data.update(copy_attributes(source, (*_OF_THE_STUDY, *_IF_PRESENT)))
    if eye:
        data.ImageLaterality = _SIDES[eye][0]
    identity = fingerprint(data)
    data.SOPInstanceUID, data.SeriesInstanceUID, dimensions = (
        derived_uid(role, identity) for role in ("instance", "series", "dimensions")
    )
    data.DimensionOrganizationSequence = [_item(DimensionOrganizationUID=dimensions)]
    data.DimensionIndexSequence = [
        _item(
            DimensionOrganizationUID=dimensions,
            DimensionIndexPointer=Tag("ReferencedSegmentNumber"),
            FunctionalGroupPointer=Tag("SegmentIdentificationSequence"),
        )
    ]
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    content = io.BytesIO()
    data.save_as(content, enforce_file_format=True)
    return content.getvalue()


def _is_lossy(source: Dataset) -> bool:
    return source.get("LossyImageCompression") == "01" or source.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit


def _item(**values: object) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def _code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [_item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _reference(source: Dataset, **more: object) -> Dataset:
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID, **more)


def _derivation(source: Dataset) -> Dataset:
    purpose = _code("121322", "DCM", "Source image for image processing operation")
    return _item(
        SourceImageSequence=[
            _reference(source, PurposeOfReferenceCodeSequence=purpose, SpatialLocationsPreserved="YES")
        ],
        DerivationCodeSequence=_code("113076", "DCM", "Segmentation"),
    )


def _segment(number: int, output: Output, algorithm: str, eye: Eye | None, is_edited: bool) -> Dataset:
    label, code, meaning, colour = _SEGMENTS[output]
    return _item(
        SegmentNumber=number,
        SegmentLabel=label,
        SegmentAlgorithmType="SEMIAUTOMATIC" if is_edited else "AUTOMATIC",
        SegmentAlgorithmName=algorithm,
        SegmentedPropertyCategoryCodeSequence=_code("91723000", "SCT", "Anatomical Structure"),
        SegmentedPropertyTypeCodeSequence=_code(code, "SCT", meaning),
        AnatomicRegionSequence=_retina(eye),
        RecommendedDisplayCIELabValue=list(colour),
    )


def _retina(eye: Eye | None) -> list[Dataset]:
    region = _code("5665001", "SCT", "Retina")
    if eye:
        _, code, meaning = _SIDES[eye]
        region[0].AnatomicRegionModifierSequence = _code(code, "SCT", meaning)
    return region


def _frame(number: int, source: Dataset) -> Dataset:
    return _item(
        DerivationImageSequence=[_derivation(source)],  # Readers do not look for it in the shared groups.
        FrameContentSequence=[_item(DimensionIndexValues=number)],
        SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=number)],
    )
