"""A result's UIDs come from its content: an archive that is sent it twice keeps one, and any change gives new ones."""

import uuid

from pydicom import Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag
from pydicom.uid import UID

from defnet_deploy.files import sha256
from defnet_deploy.results.dicom_copying import copy_attributes

_OF_THE_WRITING = ("ContentDate", "ContentTime", "SoftwareVersions")
_HOLDING_UIDS = ("SOPInstanceUID", "SeriesInstanceUID", "DimensionOrganizationSequence", "DimensionIndexSequence")
_NOT_CONTENT = frozenset(map(Tag, (*_OF_THE_WRITING, *_HOLDING_UIDS)))


def fingerprint(data: Dataset) -> str:
    content = DicomBytesIO()
    content.is_little_endian, content.is_implicit_VR = True, False
    write_dataset(content, copy_attributes(data, data.keys() - _NOT_CONTENT))
    return sha256(content.getvalue())


def derived_uid(role: str, fingerprint: str) -> UID:
    return UID(f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'defnet {role} {fingerprint}').int}")
