"""Which files are samples, by their names."""

from collections.abc import Collection, Iterable

from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.records.latents import LATENT_SUFFIXES
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import suffix

IMAGE_SUFFIXES = frozenset(".avif .bmp .dib .heic .heif .jfif .jpe .jpeg .jpg .png .tif .tiff .webp".split())  # noqa: SIM905
SAMPLE_SUFFIXES = MEDIA_SUFFIXES | LATENT_SUFFIXES

# Media that is rejected by its name, so that it is not passed over.
UNREAD_PICTURES = frozenset(
    ".jxl .jxr .wdp .hdp .jp2 .j2k .j2c .jpf .jpx .jph .jls .hif .heics .heifs .bpg .flif .qoi"  # noqa: SIM905
    " .psd .psb .xcf .kra .svg .exr .hdr .dpx .cin .tga .dds .pcx .sgi .ico .pbm .pgm .ppm .pnm .pam"
    " .3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf"
    " .raw .rw2 .rwl .sr2 .srf .srw .x3f .pfm .dcm".split()
)
_UNREAD_VIDEOS = frozenset(
    ".rm .rmvb .swf .wtv .dvr-ms .amv .bik .smk .roq .nsv .fli .flc .mng .mj2 .m2p .mp2v .mpv2 .m4p"  # noqa: SIM905
    " .tod .vro .trp .mk3d .gifv .xvid .dav .h263 .h266 .266 .vvc .av1 .vc1 .yuv"
    " .r3d .braw .ari .crm .cine .insv .lrv".split()
)
_UNREAD = (UNREAD_PICTURES | _UNREAD_VIDEOS) - MEDIA_SUFFIXES


def unread_media(location: str) -> str:
    """Why a file is left out, if its name shows a picture or a video of another format. Otherwise empty."""
    if (ending := suffix(location)) not in _UNREAD:
        return ""
    return (
        f"{ending} files are not read; convert it to {'PNG or JPEG' if ending in UNREAD_PICTURES else 'MP4'}"
    )


def is_sample(location: str) -> bool:
    return suffix(location) in SAMPLE_SUFFIXES


def sample_suffixes(names: Iterable[str], latents: bool) -> Collection[str]:
    """Videos and images where there are any, unless `latents` are asked for."""
    has_media = not latents and any(split_suffix(name)[1] in MEDIA_SUFFIXES for name in names)
    return MEDIA_SUFFIXES if has_media else LATENT_SUFFIXES
