import enum

class Isa(enum.Enum):
    portable = 0
    avx2 = 1
    neon = 2

def supported_isas() -> list[Isa]: ...
def set_active_isa(isa: Isa) -> None: ...
