"""The `movielens` job: `tables`, with the config of the edition that it finds."""

from transforms import storage
from transforms.errors import UsageError
from transforms.kinds.tables.config import Config
from transforms.kinds.tables.config_parser import parse_config
from transforms.kinds.tables.movielens import edition_config, with_presets

from ..tables.job import RowJob
from .options import MovieLensOptions


class MovieLensJob(RowJob[MovieLensOptions]):
    name = "movielens"
    options_type = MovieLensOptions

    def wants(self, path: str) -> bool:
        return super().wants(path) or path.lower().endswith("/u.genre")

    def read_config(self) -> Config:
        [folder] = self.options.input
        if not storage.is_folder(folder):
            raise UsageError(f"--input must be the zip file or folder of a MovieLens edition, and {folder} is neither")
        names = [name for page in storage.store_for(folder).list_folder(folder) for name in page.files]
        presets = self.options.min_rating, self.options.k_core, self.options.history, self.options.negatives
        return parse_config(with_presets(edition_config(folder, names), *presets), "movielens")
